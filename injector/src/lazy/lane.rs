//! One stream, as the ledger knows it.

use std::collections::VecDeque;

use super::Track;

/// Handles are reused, and default streams are per context or thread, so lanes go by these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LaneKey {
    /// The context's handle.
    pub context: u64,
    /// The stream's id.
    pub id: u64,
}

/// How a stream is tied to others without any event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Its work waits for the earlier work of the context's blocking streams.
    Legacy,
    /// Its work waits for the legacy stream's earlier work.
    Blocking,
    /// Blocking, and no other thread can name it.
    PerThread,
    /// Tied to none.
    NonBlocking,
}

impl Kind {
    /// Whether work on a stream of this kind waits for earlier work on one of `other`.
    pub(super) fn follows(self, other: Self) -> bool {
        self != Self::NonBlocking
            && other != Self::NonBlocking
            && (self == Self::Legacy) != (other == Self::Legacy)
    }
}

/// A stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stream {
    /// Its identity.
    pub key: LaneKey,
    /// Its ties.
    pub kind: Kind,
    /// Its handle, never null.
    pub handle: u64,
}

/// A place in a stream: all that was queued there up to some moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Point {
    pub(super) lane: LaneKey,
    /// The last gate before it.
    pub(super) gate: u32,
    /// The ledger's clock at the last work before it.
    pub(super) time: u64,
    /// Whether it lies somewhere inside that work, so that reaching it does not prove the work done.
    pub(super) inside: bool,
}

impl Point {
    /// Some place inside the last work before this one, as that of a graph's event node.
    pub fn inside(self) -> Self {
        Self { inside: true, ..self }
    }
}

/// The work behind one gate.
#[derive(Debug, Default)]
pub(super) struct Batch {
    /// The ledger's clock at its first work, which also names it.
    pub first: u64,
    /// And at its last.
    pub last: u64,
    pub gate: u32,
    /// What it waits for on other streams.
    pub after: Vec<Point>,
    pub weight: u64,
    pub copies: bool,
    pub waits_on_memory: bool,
    pub callbacks: Vec<u64>,
    /// Whether the device writes `last` to the track when the batch is done.
    pub marked: bool,
    /// Whether someone may wait for its end, so that later work needs a gate of its own.
    pub sealed: bool,
}

pub(super) struct Lane {
    pub stream: Stream,
    pub destroyed: bool,
    pub track: Option<&'static Track>,
    /// The held batches, oldest first.
    pub batches: VecDeque<Batch>,
    /// Whether the host has asked about it since its last work.
    pub polled: bool,
    /// The ledger's clock at its last work.
    pub worked: u64,
    /// Work up to this time is known to be done, because the host waited for it.
    pub waited: u64,
    /// The latest points on other streams that it waits for, each with the time of that wait.
    pub upstream: VecDeque<(u64, Point)>,
}

impl Lane {
    pub fn new(stream: Stream) -> Self {
        Self {
            stream,
            destroyed: false,
            track: None,
            batches: VecDeque::new(),
            polled: false,
            worked: 0,
            waited: 0,
            upstream: VecDeque::new(),
        }
    }

    /// Its end, for now.
    pub fn end(&self) -> Point {
        Point {
            lane: self.stream.key,
            gate: self.track.map_or(0, Track::issued),
            time: self.worked,
            inside: false,
        }
    }

    /// Its end, with later work kept out of the batches before it.
    pub fn seal(&mut self) -> Point {
        if let Some(batch) = self.batches.back_mut() {
            batch.sealed = true;
        }
        self.end()
    }

    /// The held batches up to `gate`.
    pub fn up_to(&self, gate: u32) -> impl Iterator<Item = &Batch> {
        self.batches.iter().take_while(move |batch| batch.gate <= gate)
    }
}
