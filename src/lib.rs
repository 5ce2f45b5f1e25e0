//! The `cufault` command. It is a library only so that fuzz/ can reach its readers.

mod campaign;
mod cli;
mod command;
mod control;
mod cufaultinj;
mod doctor;
mod engine;
mod error;
mod framework;
mod host;
mod injection;
mod interrupt;
mod libraries;
mod mutate;
mod options;
mod ownership;
mod plan;
mod process;
mod report;
mod schema;
mod shake;
mod shell;
mod sweep;
mod terminal;
mod text;

use std::env;
use std::process::ExitCode;

use process::keeper;

#[cfg(fuzzing)]
pub use {plan::fuzz::read as fuzz_plan, report::fuzz::read as fuzz_report};

/// Runs the command line of this process.
pub fn main() -> ExitCode {
    if env::args_os().nth(1).is_some_and(|first| first == keeper::SUBCOMMAND) {
        return keeper::main(env::args_os().skip(1))
            .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS);
    }
    interrupt::survive_file_limit();
    ExitCode::from(cli::main(env::args_os().collect()))
}
