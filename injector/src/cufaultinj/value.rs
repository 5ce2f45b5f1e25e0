//! Numbers and flags, which cufaultinj's JSON reader also takes in quotes.

use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

/// A value's text, as the file has it but without quotes.
pub(super) fn scalar<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    match Value::deserialize(from)? {
        Value::String(text) => Ok(text.trim().to_owned()),
        Value::Array(_) | Value::Object(_) => Err(D::Error::custom("expected a single value")),
        // Some writers give every number a fraction.
        Value::Number(number) => Ok(number.to_string().trim_end_matches(".0").to_owned()),
        value => Ok(value.to_string()),
    }
}

fn number<'de, D: Deserializer<'de>>(
    from: D,
    expected: &str,
    fits: impl Fn(f64) -> bool,
) -> Result<f64, D::Error> {
    let text = scalar(from)?;
    let number = text.parse().ok().filter(|number: &f64| number.is_finite() && fits(*number));
    number.ok_or_else(|| D::Error::custom(format_args!("expected {expected}, found `{text}`")))
}

/// A whole number from 0 to `MOST`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Number<const MOST: i64>(pub u64);

impl<'de, const MOST: i64> Deserialize<'de> for Number<MOST> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let fits = |number: f64| number.fract() == 0.0 && (0.0..=MOST as f64).contains(&number);
        number(from, &format!("a whole number from 0 to {MOST}"), fits).map(|n| Self(n as u64))
    }
}

/// A whole number, of which those below 0 count as 0.
#[derive(Clone, Copy, Debug)]
pub(super) struct Count(pub u64);

impl<'de> Deserialize<'de> for Count {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        number(from, "a whole number", |number| number.fract() == 0.0).map(|n| Self(n as u64))
    }
}

/// A percentage, held to 0 to 100.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Percent(pub f64);

impl<'de> Deserialize<'de> for Percent {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        number(from, "a number from 0 to 100", |_| true).map(|n| Self(n.clamp(0.0, 100.0)))
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Flag(pub bool);

impl<'de> Deserialize<'de> for Flag {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        match scalar(from)?.to_ascii_lowercase().as_str() {
            "true" | "1" => Ok(Self(true)),
            "false" | "0" => Ok(Self(false)),
            text => Err(D::Error::custom(format_args!("expected true or false, found `{text}`"))),
        }
    }
}
