//! `cargo xtask ci`.

use std::thread;

use anyhow::Result;
use xshell::Shell;

use crate::{lint, test};

/// Lints and tests. Downloads mostly wait and compilers don't, so the two overlap.
pub fn run(sh: &Shell) -> Result<()> {
    thread::scope(|scope| {
        let own = sh.clone();
        let set_up = scope.spawn(move || test::set_up(&own));
        let built = lint::rust(sh).and_then(|()| test::build(sh));
        set_up.join().expect("setting up does not panic").and(built)
    })?;
    lint::python(sh)?;
    test::run(sh, &test::Args::default())
}
