//! The repository's Python environments.

use std::path::PathBuf;

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::packages;

/// The `python` of `.venv`, for tests, lints and benchmarks.
pub fn python(sh: &Shell) -> Result<PathBuf> {
    up_to_date(sh, ".venv", "tests/python/requirements.txt")
}

/// The `python` that builds the wheel and runs tests/deploy. It is apart because zig is large.
pub fn deploying_python(sh: &Shell) -> Result<PathBuf> {
    up_to_date(sh, "target/deploy/venv", "tests/deploy/requirements.txt")
}

fn up_to_date(sh: &Shell, folder: &str, requirements: &str) -> Result<PathBuf> {
    let folder = sh.current_dir().join(folder);
    let (python, installed) = (folder.join("bin/python"), folder.join("requirements.txt"));
    let wanted = sh.read_file(requirements)?;
    if python.exists() && sh.read_file(&installed).is_ok_and(|text| text == wanted) {
        return Ok(python);
    }
    if !folder.join("bin/pip").exists() {
        if cmd!(sh, "python3 -c 'import ensurepip'").quiet().ignore_stderr().run().is_err() {
            packages::require(sh, &[packages::VENV])?;
        }
        cmd!(sh, "python3 -m venv {folder}").run()?;
    }
    cmd!(sh, "{python} -m pip install --quiet --disable-pip-version-check -r {requirements}")
        .run()?;
    sh.write_file(installed, wanted)?;
    Ok(python)
}
