//! Five incidents from a real test suite. Each has an `old` test with the weakness, and a `new`
//! one without. With no fault all of them pass; the repository's plan shows where they differ.

mod close;
mod graph;
mod ipc;
mod latch;
mod nvml;

/// The length of the buffers, in words.
const WORDS: usize = 16;
