//! Call stacks as they travel in the journal, and the filters that look at them.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// One frame of a call stack.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Frame {
    /// Machine code.
    Native {
        /// The absolute path of the program or library.
        module: String,
        /// An ELF virtual address inside the call instruction.
        address: u64,
    },
    /// Python code.
    Python {
        /// The code object's file name.
        file: String,
        /// The line being run.
        line: u32,
        /// The code object's name.
        function: String,
    },
}

/// A call stack, innermost frame first.
pub type Stack = Vec<Arc<Frame>>;

/// Something that must be on the stack for a fault to fire.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Place {
    /// `at=FILE[:LINE]`.
    At {
        /// A path's last components, or a glob.
        file: String,
        /// Any line, if none.
        line: Option<u32>,
    },
    /// `function=GLOB`.
    Function(String),
    /// `lib=GLOB`.
    Lib(String),
}
