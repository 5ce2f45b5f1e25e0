//! Reports: what a command found, and every format that it is written in.

mod model;
mod outputs;
mod status;
mod timeline;
mod words;

pub use model::*;
pub use outputs::Outputs;
pub use status::{Fate, Score, Status, Tested};
pub use timeline::{Lane, LaneKind, Span, Timeline};
pub use words::{Driver, Expect, Kind, Outcome, Phase, Shard, Verdict};
