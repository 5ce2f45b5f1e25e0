//! Rust's test harness has no "skipped" outcome, so a test says it in a line of output.

use std::fmt::Display;
use std::io::Write;
use std::process::ExitCode;

/// How the line starts that tells cufault that a passing test was skipped. The reason follows.
pub const SKIP_MARKER: &str = "cufault: skipped: ";

/// Ends the test as skipped, with a reason in the manner of `format!`.
///
/// The harness sees a pass, and cufault sees a skip.
///
/// ```
/// fn reads_the_fan(fans: u32) -> Result<(), String> {
///     if fans == 0 {
///         cufault_testkit::skip!("this GPU has {fans} fans");
///     }
///     Err("the fan is stuck".into())
/// }
/// assert_eq!(reads_the_fan(0), Ok(()));
/// ```
#[macro_export]
macro_rules! skip {
    ($($reason:tt)+) => {{
        $crate::announce_skip(::std::format_args!($($reason)+));
        return $crate::Skippable::skipped();
    }};
}

/// Prints the line that marks this test as skipped. [`skip!`] also returns from the test.
pub fn announce_skip(reason: impl Display) {
    // Not `println!`: the harness would swallow it, and the skip would be silent. If standard
    // output is closed, nobody is there to tell.
    let _ = std::io::stdout().write_all(line(reason).as_bytes());
}

/// It starts with a line break, as the harness leaves `test name ... ` unfinished.
fn line(reason: impl Display) -> String {
    format!("\n{SKIP_MARKER}{}\n", reason.to_string().replace(['\r', '\n'], " "))
}

/// A test's return type, and the value with which a skipped test ends.
pub trait Skippable {
    /// The value that the harness takes for a pass.
    fn skipped() -> Self;
}

impl Skippable for () {
    fn skipped() {}
}

impl Skippable for ExitCode {
    fn skipped() -> Self {
        Self::SUCCESS
    }
}

impl<T: Skippable, E> Skippable for Result<T, E> {
    fn skipped() -> Self {
        Ok(T::skipped())
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_reason_of_several_lines_stays_one_line() {
        assert_eq!(super::line("no fan\nat all"), "\ncufault: skipped: no fan at all\n");
    }
}
