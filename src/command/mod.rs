//! The subcommands that are small enough for one file each.

pub mod path;
pub mod run;
