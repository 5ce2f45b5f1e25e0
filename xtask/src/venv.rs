//! The repository's Python environment, `.venv`.

use std::path::PathBuf;

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::packages;

const REQUIREMENTS: &str = "tests/python/requirements.txt";

/// Makes the environment or brings it up to date, and returns its `python`.
pub fn python(sh: &Shell) -> Result<PathBuf> {
    let python = sh.current_dir().join(".venv/bin/python");
    let installed = ".venv/requirements.txt";
    let wanted = sh.read_file(REQUIREMENTS)?;
    if python.exists() && sh.read_file(installed).is_ok_and(|text| text == wanted) {
        return Ok(python);
    }
    if !sh.path_exists(".venv/bin/pip") {
        if cmd!(sh, "python3 -c 'import ensurepip'").quiet().ignore_stderr().run().is_err() {
            packages::require(sh, &[("python3-venv", "/usr/share/python-wheels")])?;
        }
        cmd!(sh, "python3 -m venv .venv").run()?;
    }
    cmd!(sh, "{python} -m pip install --quiet --disable-pip-version-check -r {REQUIREMENTS}")
        .run()?;
    sh.write_file(installed, wanted)?;
    Ok(python)
}
