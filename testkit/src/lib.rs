//! What a Rust test needs to work with cufault: [`skip!`], to say that it did not apply, and
//! [`Injection`], to inject a fault for one block and prove that it fired.

mod injection;
mod skip;

pub use injection::{Error, Injection, hook};
pub use skip::{SKIP_MARKER, Skippable, announce_skip};
