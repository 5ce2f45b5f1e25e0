//! Running cargo, and finding what it built.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use xshell::{Shell, cmd};

/// Every crate but the generator, whose bindgen is slow to build and has no tests.
pub const TESTED: [&str; 3] = ["--workspace", "--exclude", "cufault-generate"];

/// A program that cargo built.
pub struct Artifact {
    /// The name of its target.
    pub name: String,
    /// The folder of its crate.
    pub folder: PathBuf,
    /// The program itself.
    pub path: PathBuf,
    /// Whether it is a test binary.
    pub is_test: bool,
}

#[derive(Deserialize)]
struct Message {
    executable: PathBuf,
    manifest_path: PathBuf,
    target: Target,
    profile: Profile,
}

#[derive(Deserialize)]
struct Target {
    name: String,
}

#[derive(Deserialize)]
struct Profile {
    test: bool,
}

/// Runs `cargo ARGS`, and returns the programs that it built.
pub fn programs(sh: &Shell, args: &[&str]) -> Result<Vec<Artifact>> {
    let cargo = cmd!(sh, "cargo {args...} --message-format=json-render-diagnostics");
    eprintln!("$ {cargo}");
    let output = Command::from(cargo).stderr(Stdio::inherit()).output().context("running cargo")?;
    ensure!(output.status.success(), "the build failed");
    let messages = output.stdout.split(|&byte| byte == b'\n');
    Ok(messages
        .filter_map(|line| serde_json::from_slice::<Message>(line).ok())
        .map(|mut message| {
            message.manifest_path.pop();
            Artifact {
                name: message.target.name,
                folder: message.manifest_path,
                path: message.executable,
                is_test: message.profile.test,
            }
        })
        .collect())
}

/// The `cufault` command among them.
pub fn cufault(programs: &[Artifact]) -> Result<PathBuf> {
    let command = programs.iter().find(|program| program.name == "cufault" && !program.is_test);
    Ok(command.context("cargo did not build cufault")?.path.clone())
}
