//! `cargo xtask ci`.

use std::thread;

use anyhow::{Result, ensure};
use xshell::Shell;

use crate::{lint, test};

/// Lints and tests. Downloads mostly wait and compilers don't, so the two overlap. A lint that
/// fails does not keep the tests from running.
pub fn run(sh: &Shell) -> Result<()> {
    let rust = thread::scope(|scope| {
        let own = sh.clone();
        let set_up = scope.spawn(move || test::set_up(&own));
        let (linted, built) = (lint::rust(sh), test::build(sh));
        set_up.join().expect("setting up does not panic").and(built).map(|_| linted)
    })?;
    let python = lint::python(sh);
    let checks = [rust, python, test::run(sh, &test::Args::default())];
    let failures: Vec<_> =
        checks.into_iter().filter_map(Result::err).map(|error| format!("{error:#}")).collect();
    ensure!(failures.is_empty(), failures.join("\n"));
    Ok(())
}
