//! Reports: what a command found, and every format that it is written in.

mod annotations;
pub mod command;
#[cfg(fuzzing)]
pub mod fuzz;
mod json;
mod junit;
mod markdown;
mod merge;
mod model;
mod outputs;
mod page;
mod perfetto;
#[cfg(test)]
mod properties;
mod prose;
mod reader;
mod status;
mod stryker;
mod timeline;
pub mod visible;
mod words;

pub use annotations::defused;
pub use model::*;
pub use outputs::Outputs;
pub use prose::counted;
pub use reader::load;
pub use status::{Fate, Status, Tested};
pub use timeline::{Lane, LaneKind, Span, Timeline};
pub use words::{Driver, Expect, Kind, Outcome, Phase, Shard, Verdict};
