//! The subcommands that are small enough for one file each.

pub mod ctl;
pub mod init;
pub mod list;
pub mod matrix;
pub mod path;
pub mod run;
pub mod trace;
