//! What the CUDA driver and NVML offer: symbols, types, error codes, and what each call means.

mod code;
#[macro_use]
mod generated;
mod set;
mod symbol;

pub use code::Code;
pub use generated::{cuda, nvml, prototypes};
pub use set::SymbolSet;
pub use symbol::{Library, Param, Symbol};
