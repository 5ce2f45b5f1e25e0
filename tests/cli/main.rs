//! End-to-end tests of the `cufault` command, one module for each feature.

mod cufaultinj;
mod error_paths;
mod harness;
mod native_suites;
mod places;
mod report;
mod supervision;
mod sweep;
