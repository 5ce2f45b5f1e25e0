//! End-to-end tests of the `cufault` command, one module for each feature.

mod harness;
mod report;
mod supervision;
mod sweep;
