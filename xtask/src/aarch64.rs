//! `cargo xtask aarch64`.
//!
//! qemu-user can neither start another emulated program nor be a subreaper, so the tests and the
//! runner stay native. The programs that they run, the shim and the simulator are emulated.

use std::env;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use crate::{build, packages};

const TARGET: &str = "aarch64-unknown-linux-gnu";
/// The modules of tests/cli that depend on how the shim gets between a program and the driver.
const INTERCEPTION: [&str; 3] = ["doors::", "faults::", "signatures::"];

/// Cross-builds the command, and tests its shim under emulation.
pub fn run(sh: &Shell) -> Result<()> {
    packages::require(sh, packages::FOR_AARCH64)?;
    let standard_library = cmd!(sh, "rustc --print target-libdir --target {TARGET}").read()?;
    if !Path::new(&standard_library).exists() {
        cmd!(sh, "rustup target add {TARGET}").run()?;
    }
    sh.set_var("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER", "aarch64-linux-gnu-gcc");
    sh.set_var("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER", "qemu-aarch64");
    sh.set_var("QEMU_LD_PREFIX", "/usr/aarch64-linux-gnu");

    let cufault = build::cufault(&build::programs(sh, &["build", "--target", TARGET])?)?;
    cmd!(sh, "cargo test --quiet --target {TARGET} --package cufault-api --lib").run()?;
    let native = build::programs(sh, &["test", "--no-run", "--test", "cli"])?;
    let tests = &native.iter().find(|program| program.is_test).context("no tests were built")?.path;

    let scratch = sh.create_temp_dir()?;
    let log = scratch.path().join("launches");
    let path = env::var_os("PATH").unwrap_or_default();
    let tools = sh.current_dir().join("tests/emulation");
    cmd!(sh, "{tests} {INTERCEPTION...}")
        .env("PATH", env::join_paths([tools].into_iter().chain(env::split_paths(&path)))?)
        .env("EMULATED_SHIM", cmd!(sh, "qemu-aarch64 {cufault} path shim").read()?)
        .env("EMULATED_SIM", cmd!(sh, "qemu-aarch64 {cufault} path sim").read()?)
        .env("EMULATED_LOG", &log)
        .run()?;
    ensure!(log.exists(), "the tests passed, but ran no program under emulation");
    eprintln!("{} programs ran under emulation", sh.read_file(log)?.lines().count());
    Ok(())
}
