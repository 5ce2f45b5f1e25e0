//! The project's own commands: test, bench and regenerate.

fn main() {}
