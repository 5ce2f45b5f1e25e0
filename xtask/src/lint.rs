//! `cargo xtask lint`.

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::venv;

/// Checks the format and the lints of all Rust and Python.
pub fn run(sh: &Shell) -> Result<()> {
    python(sh)?;
    rust(sh)
}

/// Runs ruff and mypy.
pub fn python(sh: &Shell) -> Result<()> {
    let python = venv::python(sh)?;
    cmd!(sh, "{python} -m ruff check").run()?;
    cmd!(sh, "{python} -m ruff format --check").run()?;
    Ok(cmd!(sh, "{python} -m mypy").run()?)
}

/// Runs rustfmt and clippy.
pub fn rust(sh: &Shell) -> Result<()> {
    cmd!(sh, "cargo fmt --all --check").run()?;
    Ok(cmd!(sh, "cargo clippy --locked --workspace --all-targets -- -D warnings").run()?)
}
