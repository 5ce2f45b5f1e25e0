//! The `cufault` command.

fn main() {}
