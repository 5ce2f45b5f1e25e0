//! End-to-end tests of the `cufault` command, one module for each feature.

mod bystanders;
mod campaign;
mod ctl;
mod cufaultinj;
mod doors;
mod error_paths;
mod faults;
mod harness;
mod held_work;
mod matrix;
mod native_suites;
mod places;
mod refusals;
mod report;
mod rust_suites;
mod scenarios;
mod shake;
mod signatures;
mod stress;
mod supervision;
mod surroundings;
mod sweep;
mod terminal;
mod trace;
mod verdicts;
