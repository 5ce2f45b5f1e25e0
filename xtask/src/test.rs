//! `cargo xtask test`.

use std::env;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Result, ensure};
use xshell::{Cmd, Shell, cmd};

use crate::build::{self, Artifact, TESTED};
use crate::{packages, venv};

/// The crates whose tests call the driver themselves, and so run on the simulated one.
const ON_THE_SIMULATOR: [&str; 3] = ["testkit", "tests/conformance", "tests/scenarios"];

/// Which tests to run.
#[derive(Default, clap::Args)]
pub struct Args {
    /// Run only the tests whose names contain this
    filter: Option<String>,
}

/// Installs what the tests need, and returns their `python`.
pub fn set_up(sh: &Shell) -> Result<PathBuf> {
    packages::require(sh, packages::FOR_TESTS)?;
    packages::require_nextest(sh)?;
    venv::python(sh)
}

/// Builds the command and the tests.
pub fn build(sh: &Shell) -> Result<Vec<Artifact>> {
    build::programs(sh, &[&["test", "--no-run"], &TESTED[..]].concat())
}

/// Builds once, runs every suite even if one fails, and lists how each went.
pub fn run(sh: &Shell, args: &Args) -> Result<()> {
    let python = set_up(sh)?;
    let programs = build(sh)?;
    let cufault = build::cufault(&programs)?;
    let _bin = sh.push_env("CUFAULT_BIN", &cufault);
    let simulator = cmd!(sh, "{cufault} path sim").quiet().read()?;
    let library_path = match env::var("LD_LIBRARY_PATH") {
        Ok(path) if !path.is_empty() => format!("{simulator}:{path}"),
        _ => simulator,
    };

    let root = sh.current_dir();
    let filter = &args.filter;
    let mut suites = Vec::new();
    for program in programs.iter().filter(|program| program.is_test) {
        let folder = program.folder.strip_prefix(&root)?;
        let _dir = sh.push_dir(&program.folder);
        let mut command =
            sh.cmd(&program.path).args(filter).env("CARGO_MANIFEST_DIR", &program.folder);
        if ON_THE_SIMULATOR.iter().any(|name| folder.as_os_str() == *name) {
            command = command.env("LD_LIBRARY_PATH", &library_path);
        }
        suites.push(Suite::run(folder.join(&program.name).display(), command, &[]));
    }
    let doctests = cmd!(sh, "cargo test --quiet --doc {TESTED...} -- {filter...}");
    suites.push(Suite::run("doctests", doctests.env("LD_LIBRARY_PATH", &library_path), &[]));
    let pytest = cmd!(sh, "{python} -m pytest --durations=5 tests/python");
    suites.push(match filter {
        // 5 is pytest's status for "no test matched".
        Some(filter) => Suite::run("tests/python", pytest.args(["-k", filter]), &[5]),
        None => Suite::run("tests/python", pytest, &[]),
    });

    eprintln!();
    for Suite { name, passed, seconds } in &suites {
        eprintln!("{:>6} {seconds:6.1} s  {name}", if *passed { "ok" } else { "FAILED" });
    }
    ensure!(suites.iter().all(|suite| suite.passed), "some tests failed");
    Ok(())
}

struct Suite {
    name: String,
    passed: bool,
    seconds: f64,
}

impl Suite {
    fn run(name: impl ToString, command: Cmd, harmless: &[i32]) -> Self {
        eprintln!("$ {command}");
        let start = Instant::now();
        let status = std::process::Command::from(command).status();
        let code = status.inspect_err(|error| eprintln!("{error}")).ok().and_then(|s| s.code());
        let passed = code.is_some_and(|code| code == 0 || harmless.contains(&code));
        Self { name: name.to_string(), passed, seconds: start.elapsed().as_secs_f64() }
    }
}
