//! For Rust tests: inject a fault for one block, and say that a test was skipped.
