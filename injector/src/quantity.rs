//! Durations and sizes as people write them.

use std::time::Duration;

use crate::ParseError;

/// Longer than any test, and short enough that sums of nanoseconds cannot overflow.
const LONGEST: Duration = Duration::from_secs(365 * 24 * 3600);

/// Reads `20ms`, `200 ms`, `1.5s` or `2m`.
pub fn duration(text: &str) -> Result<Duration, ParseError> {
    let bad = |why: String| {
        ParseError::new(text, format!("`{}` is not a duration: {why}", text.escape_debug()))
            .help("write a number and a unit, such as `20ms`, `1.5s` or `2m`")
    };
    let tidy = text.split_whitespace().collect::<String>().to_lowercase();
    let tidy = tidy.replace(['\u{b5}', '\u{3bc}'], "u");
    match humantime::parse_duration(&tidy) {
        Ok(duration) if duration <= LONGEST => Ok(duration),
        Ok(_) => Err(bad("it is over a year".into())),
        Err(error) => Err(bad(error.to_string())),
    }
}

/// Writes a duration so that [`duration`] reads it back, with no spaces.
pub fn format_duration(duration: Duration) -> String {
    let units = [("m", 60_000_000_000), ("s", 1_000_000_000), ("ms", 1_000_000), ("us", 1000)];
    in_largest_unit(duration.as_nanos(), &units, "ns")
}

/// Reads `4096`, `1GiB` (2^30 bytes), `1 GB` (10^9) or `1.5 MiB`.
pub fn size(text: &str) -> Result<u64, ParseError> {
    parse_size::parse_size(text.split_whitespace().collect::<String>()).map_err(|error| {
        ParseError::new(text, format!("`{}` is not a size: {error}", text.escape_debug()))
            .help("write bytes, or a number and a unit, such as `512MiB` or `1GB`")
    })
}

/// Writes a size so that [`size`] reads it back.
pub fn format_size(bytes: u64) -> String {
    let units = [("GiB", 1 << 30), ("GB", 1_000_000_000), ("MiB", 1 << 20), ("KiB", 1 << 10)];
    in_largest_unit(bytes.into(), &units, "")
}

fn in_largest_unit(amount: u128, units: &[(&str, u128)], smallest: &str) -> String {
    let whole = units.iter().find(|(_, size)| amount >= *size && amount.is_multiple_of(*size));
    let (name, size) = whole.copied().unwrap_or((smallest, 1));
    format!("{}{name}", amount / size)
}
