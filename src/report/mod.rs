//! Reports: what a command found, and every format that it is written in.

mod annotations;
mod json;
mod junit;
mod markdown;
mod model;
mod outputs;
mod page;
mod perfetto;
mod prose;
mod status;
mod stryker;
mod timeline;
pub mod visible;
mod words;

pub use model::*;
pub use outputs::Outputs;
pub use prose::counted;
pub use status::{Fate, Score, Status, Tested};
pub use timeline::{Lane, LaneKind, Span, Timeline};
pub use words::{Driver, Expect, Kind, Outcome, Phase, Shard, Verdict};
