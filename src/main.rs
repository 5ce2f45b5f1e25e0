//! The `cufault` command.

mod report;

fn main() {}
