//! Sets of symbols.

use std::fmt;
use std::ops::{BitOr, BitOrAssign};

use crate::Symbol;

/// A set of symbols, one bit each.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct SymbolSet(pub [u64; SymbolSet::WORDS]);

impl SymbolSet {
    /// The length of the bitmap.
    pub const WORDS: usize = Symbol::COUNT.div_ceil(64);
    /// No symbol.
    pub const EMPTY: Self = Self([0; Self::WORDS]);

    /// Every symbol.
    pub fn all() -> Self {
        Symbol::all().collect()
    }

    /// The symbols that pass `test`.
    pub fn matching(test: impl Fn(Symbol) -> bool) -> Self {
        Symbol::all().filter(|&symbol| test(symbol)).collect()
    }

    /// Whether it holds `symbol`.
    #[inline]
    pub fn contains(&self, symbol: Symbol) -> bool {
        self.0[symbol.index() / 64] >> (symbol.index() % 64) & 1 == 1
    }

    /// Adds `symbol`.
    pub fn insert(&mut self, symbol: Symbol) {
        self.0[symbol.index() / 64] |= 1 << (symbol.index() % 64);
    }

    /// Whether it holds nothing.
    pub fn is_empty(&self) -> bool {
        *self == Self::EMPTY
    }

    /// Its symbols, sorted by name.
    pub fn iter(&self) -> impl Iterator<Item = Symbol> + Clone {
        Symbol::all().filter(|&symbol| self.contains(symbol))
    }
}

impl FromIterator<Symbol> for SymbolSet {
    fn from_iter<I: IntoIterator<Item = Symbol>>(symbols: I) -> Self {
        let mut set = Self::EMPTY;
        symbols.into_iter().for_each(|symbol| set.insert(symbol));
        set
    }
}

impl BitOr for SymbolSet {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(std::array::from_fn(|word| self.0[word] | other.0[word]))
    }
}

impl BitOrAssign for SymbolSet {
    fn bitor_assign(&mut self, other: Self) {
        *self = *self | other;
    }
}

impl fmt::Debug for SymbolSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.iter()).finish()
    }
}
