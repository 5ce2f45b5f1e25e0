//! Which of the orders that CUDA allows the lazy device picks.

use super::lane::Batch;
use crate::seeded;

/// How held streams are ordered when the host waits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Order {
    /// Streams with newer work than the awaited run first, newest first.
    #[default]
    NewestWork,
    /// Likewise, but a stream's age is that of its oldest held work.
    LatestStart,
    /// Nothing runs that the wait does not need.
    OnlyNeeded,
    /// Which other streams run, and the order of every batch, follow from this seed.
    Random(u64),
}

impl Order {
    /// The order for a seed.
    pub fn of(seed: u64) -> Self {
        match seed {
            0 => Self::NewestWork,
            1 => Self::LatestStart,
            2 => Self::OnlyNeeded,
            _ => Self::Random(seed),
        }
    }

    /// How early a run of one stream's batches goes: the highest first. Times count from `start`.
    pub(super) fn rank<'a>(self, mut run: impl Iterator<Item = &'a Batch>, start: u64) -> u64 {
        match self {
            Self::NewestWork | Self::OnlyNeeded => run.last().map_or(0, |batch| batch.last),
            Self::LatestStart => run.next().map_or(0, |batch| batch.first),
            Self::Random(seed) => {
                run.last().map_or(0, |batch| seeded::mix(seed, batch.last.wrapping_sub(start)))
            }
        }
    }
}
