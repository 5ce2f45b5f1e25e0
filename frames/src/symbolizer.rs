//! From frames to source locations.

use std::collections::BTreeMap;
use std::fmt;

use cufault_injector::Frame;

use crate::binary::Binary;
use crate::path;

/// Where a call is made.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Position {
    /// A line of source.
    Source {
        /// The path that the compiler or interpreter recorded.
        file: String,
        /// From 1.
        line: u32,
    },
    /// An address in a file with no debug info for it.
    Binary {
        /// The executable's or library's path.
        module: String,
        /// The address as `addr2line` and `objdump` take it.
        address: u64,
    },
}

impl Position {
    /// The source file, or the module.
    pub fn path(&self) -> &str {
        match self {
            Self::Source { file: path, .. } | Self::Binary { module: path, .. } => path,
        }
    }

    /// The same position, with its path spelled another way.
    pub(crate) fn with_path(&self, path: &str) -> Self {
        match *self {
            Self::Source { line, .. } => Self::Source { file: path.to_owned(), line },
            Self::Binary { address, .. } => Self::Binary { module: path.to_owned(), address },
        }
    }
}

/// `pkg/buffer.py:88` or `libfoo.so+0x1234`: the value of an `at=` filter.
impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Source { file, line } => write!(f, "{file}:{line}"),
            Self::Binary { module, address } => write!(f, "{module}+{address:#x}"),
        }
    }
}

/// A call and the function that makes it. A native frame has one for each level of inlining.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Location {
    /// Where the call is.
    pub position: Position,
    /// The function, demangled and without parameters.
    pub function: Option<String>,
}

/// `pkg/buffer.py:88 in Buffer.close`.
impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.position.fmt(f)?;
        self.function.iter().try_for_each(|function| write!(f, " in {function}"))
    }
}

/// Whether a frame with no debug info gets its name, which means sorting the module's symbols.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Symbols {
    Skip,
    Read,
}

/// Reads debug info and symbols, each file once.
///
/// It follows `.gnu_debuglink` and build ids to detached files, reads `.dwo` and `.dwp` files, and
/// inflates zlib and zstd sections.
#[derive(Default)]
pub struct Symbolizer {
    modules: BTreeMap<String, Module>,
}

struct Module {
    binary: Option<Binary>,
    answers: BTreeMap<(u64, Symbols), Vec<Location>>,
}

impl Symbolizer {
    /// A frame's locations, innermost first. There is always at least one.
    pub fn locate(&mut self, frame: &Frame) -> Vec<Location> {
        self.locate_with(frame, Symbols::Read)
    }

    pub(crate) fn locate_with(&mut self, frame: &Frame, symbols: Symbols) -> Vec<Location> {
        match frame {
            Frame::Python { file, line, function } => vec![Location {
                position: Position::Source { file: path::tidy(file), line: *line },
                function: Some(function.clone()),
            }],
            Frame::Native { module, address } => {
                let Module { binary, answers } =
                    self.modules.entry(module.clone()).or_insert_with(|| Module {
                        binary: Binary::open(module),
                        answers: BTreeMap::new(),
                    });
                let read = || native(binary.as_ref(), module, *address, symbols);
                answers.entry((*address, symbols)).or_insert_with(read).clone()
            }
        }
    }
}

fn native(binary: Option<&Binary>, module: &str, address: u64, symbols: Symbols) -> Vec<Location> {
    let bare = || Position::Binary { module: path::tidy(module), address };
    let calls = binary.map(|binary| binary.calls(address)).unwrap_or_default();
    if calls.is_empty() {
        let named = binary.filter(|_| symbols == Symbols::Read);
        let function = named.and_then(|binary| binary.symbol(address));
        return vec![Location { position: bare(), function }];
    }
    let locations = calls.into_iter().map(|call| Location {
        position: call.source.map_or_else(bare, |(file, line)| Position::Source { file, line }),
        function: call.function,
    });
    locations.collect()
}
