//! The injector, through its public interface.

mod decisions;
mod journal;
mod refusals;
mod scribbling;
mod spelling;

use cufault_injector::Fault;
use proptest::test_runner::{Config, RngSeed};

#[track_caller]
fn fault(text: &str) -> Fault {
    text.parse().unwrap_or_else(|error| panic!("{text}: {error}"))
}

/// The same cases in every run.
fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
