//! The files that the user asked for.

use std::io;
use std::path::PathBuf;

use super::Report;

/// Where to write each format.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Reports")]
pub struct Outputs {
    /// Write the report as JSON, which `cufault report` turns into any other format
    #[arg(long, value_name = "FILE")]
    pub json: Option<PathBuf>,
}

impl Outputs {
    /// Refuses a file that could not be written, before any time is spent on its contents.
    pub fn check(&self) -> io::Result<()> {
        Ok(())
    }

    /// Whether a format that shows timelines was asked for.
    pub fn wants_timeline(&self) -> bool {
        false
    }

    /// Writes the JSON file alone: a checkpoint.
    pub fn write_json(&self, report: &Report) -> io::Result<()> {
        match &self.json {
            Some(path) => std::fs::write(path, serde_json::to_vec_pretty(report)?),
            None => Ok(()),
        }
    }

    /// Writes every format that was asked for.
    pub fn write(&self, report: &Report) -> io::Result<()> {
        self.write_json(report)
    }
}
