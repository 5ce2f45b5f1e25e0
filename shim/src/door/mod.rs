//! The three ways by which a program reaches the driver: exported symbols, `dlsym` and
//! `cuGetProcAddress`. Each leads to a stub that names its [`Entrance`] and jumps to one trampoline.

#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[macro_use]
mod machine;
mod dlsym;
pub mod loader;
pub mod look_up;

use std::arch::naked_asm;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Release};

use cufault_api::abi::{FLOAT_REGISTERS, REGISTER_WORDS};
use cufault_api::{Symbol, with_symbols};

/// What a trampoline saves of the call that it interrupts.
#[repr(C)]
pub struct Saved {
    pub words: [u64; REGISTER_WORDS],
    pub floats: [f64; FLOAT_REGISTERS],
    /// Where the parameters on the stack start.
    pub stack: *const u64,
    /// The return address.
    pub caller: usize,
}

/// What a trampoline does next.
#[repr(C)]
pub struct Next {
    jump: usize,
    result: u64,
}

impl Next {
    /// Goes on to `address` with the caller's own registers and stack, as if called from there.
    pub fn jump(address: usize) -> Self {
        Self { jump: address, result: 0 }
    }

    /// Returns to the caller.
    pub fn answer(result: u64) -> Self {
        Self { jump: 0, result }
    }
}

/// A symbol's exported stub, or the stub that look-ups hand out. Their targets differ where another
/// library also stands between the program and the driver.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Entrance(u32);

static TARGETS: [AtomicUsize; 2 * Symbol::COUNT] =
    [const { AtomicUsize::new(0) }; 2 * Symbol::COUNT];

impl Entrance {
    fn looked_up(symbol: Symbol) -> Self {
        Self(symbol.index() as u32 * 2 + 1)
    }

    #[inline]
    pub fn symbol(self) -> Symbol {
        Symbol::from_index(self.0 as usize / 2).expect("stubs are made from the table")
    }

    /// The function behind it; none if no loaded library has one.
    #[inline]
    pub fn target(self) -> Option<usize> {
        self.known_target().or_else(|| self.bind())
    }

    #[inline]
    pub fn known_target(self) -> Option<usize> {
        Some(TARGETS[self.0 as usize].load(Acquire)).filter(|address| *address != 0)
    }

    fn set_target(self, address: usize) {
        TARGETS[self.0 as usize].store(address, Release);
    }

    #[cold]
    fn bind(self) -> Option<usize> {
        loader::behind_the_shim(self.symbol()).inspect(|address| self.set_target(*address))
    }
}

trampoline!(to_dispatch, crate::dispatch::dispatch);

macro_rules! export {
    ($($index:literal $library:ident $name:ident $base:literal $since:literal
        ($($param:ident: $type:ty),*) -> $result:ty;)*) => {$(
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name() {
            naked_asm!(stub!("{id}"), id = const $index * 2, to = sym to_dispatch)
        }
    )*};
}
with_symbols!(export);

/// How far apart the stubs for look-ups are.
const STRIDE: usize = 16;

/// One stub for each symbol. Their places are computed, as a table would cost relocations.
#[unsafe(naked)]
unsafe extern "C" fn look_up_stubs() {
    naked_asm!(
        ".set .Lentrance, 1",
        ".rept {count}",
        ".p2align 4",
        stub!(".Lentrance"),
        ".set .Lentrance, .Lentrance + 2",
        ".endr",
        count = const Symbol::COUNT,
        to = sym to_dispatch,
    )
}

fn look_up_stub(symbol: Symbol) -> usize {
    (look_up_stubs as *const () as usize).next_multiple_of(STRIDE) + symbol.index() * STRIDE
}
