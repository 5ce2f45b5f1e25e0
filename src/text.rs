//! Reading the user's TOML and JSON files, however their editor saved them.

use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::Path;

use cufault_injector::suggest;
use serde::de::DeserializeOwned;

use crate::error::{Context, Error, Result};

/// The most bytes in a file that a person writes: a plan, or a cufaultinj configuration.
pub const CONFIGURATION_LIMIT: u64 = 4 << 20;
/// The most bytes in a report.
pub const REPORT_LIMIT: u64 = 1 << 30;

/// A file's text, with `\n` for every line ending and no byte order mark.
#[derive(Clone, Debug)]
pub struct Text {
    /// The file's name, for messages.
    pub name: String,
    /// Its text.
    pub contents: String,
}

/// Reads a file of at most `limit` bytes, in UTF-8 or UTF-16.
pub fn load(path: &Path, limit: u64) -> Result<Text> {
    let name = path.display().to_string();
    let reading = format!("reading {name}");
    let too_large =
        || Error::usage(format_args!("{name} is larger than the limit of {} MiB", limit >> 20));
    let file = File::open(path).usage(&reading)?;
    if file.metadata().usage(&reading)?.len() > limit {
        return Err(too_large());
    }
    // A pipe or a device has no length to check first.
    let mut bytes = Vec::new();
    if file.take(limit + 1).read_to_end(&mut bytes).usage(&reading)? as u64 > limit {
        return Err(too_large());
    }
    Text::decode(name, bytes)
}

impl Text {
    /// The text that `bytes` hold.
    pub fn decode(name: String, bytes: Vec<u8>) -> Result<Self> {
        // Both formats begin with an ASCII character, so a zero byte gives away unmarked UTF-16.
        let decoded = match bytes[..] {
            [0xFF, 0xFE, 0, 0, ..] | [0, 0, 0xFE, 0xFF, ..] => Err(String::new()),
            [0xFF, 0xFE, ..] | [1..=0x7F, 0, ..] => utf16(&bytes, u16::from_le_bytes),
            [0xFE, 0xFF, ..] | [0, 1..=0x7F, ..] => utf16(&bytes, u16::from_be_bytes),
            _ => String::from_utf8(bytes).map_err(|error| {
                let readable = &error.as_bytes()[..error.utf8_error().valid_up_to()];
                String::from_utf8_lossy(readable).into()
            }),
        };
        let (Ok(contents) | Err(contents)) = &decoded;
        let contents = contents.trim_start_matches('\u{FEFF}');
        let text = Self { name, contents: contents.replace("\r\n", "\n").replace('\r', "\n") };
        if decoded.is_err() {
            let end = text.contents.len();
            let error = Error::usage(format_args!("{} is neither UTF-8 nor UTF-16", text.name));
            return Err(text.locate(error, end..end).help("save it again as UTF-8"));
        }
        Ok(text)
    }

    /// Points `error` at these bytes of the text.
    pub fn locate(&self, error: Error, span: Range<usize>) -> Error {
        error.at(&self.name, &self.contents, span)
    }

    /// Reads the text as TOML, nested at most 80 deep.
    pub fn toml<T: DeserializeOwned>(&self) -> Result<T> {
        toml::from_str(&self.contents)
            .map_err(|error| self.complaint(error.message(), error.span().unwrap_or(0..0)))
    }

    /// Reads the text as JSON, nested at most 128 deep.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_str(&self.contents).map_err(|error| {
            let lines = self.contents.split_inclusive('\n').take(error.line().saturating_sub(1));
            let at = lines.map(str::len).sum::<usize>() + error.column().saturating_sub(1);
            let message = error.to_string();
            let place = format!(" at line {} column {}", error.line(), error.column());
            self.complaint(message.strip_suffix(&place).unwrap_or(&message), at..at + 1)
        })
    }

    /// Restates one of serde's messages, with the nearest right spelling where it lists some.
    fn complaint(&self, message: &str, span: Range<usize>) -> Error {
        const LONGEST: usize = 500;
        let message = message.trim().replacen("unknown field", "unknown key", 1);
        let message = message.replacen("missing field", "missing key", 1);
        let clipped = |text: &str| text.chars().take(LONGEST).collect::<String>();
        let error = match message.rsplit_once("`, expected ") {
            Some((unknown, known)) if unknown.starts_with("unknown ") => {
                let wrong = clipped(unknown.split_once('`').map_or("", |(_, word)| word));
                let words = known.trim_start_matches("one of ").replace(" or ", ", ");
                let words = words.split(", ").map(|word| word.trim_matches('`'));
                let help = match suggest::nearest(&wrong, words) {
                    Some(right) => format!("did you mean `{right}`?"),
                    None => format!("expected {known}"),
                };
                Error::usage(clipped(unknown) + "`").help(help)
            }
            _ => Error::usage(clipped(&message)),
        };
        self.locate(error, span)
    }
}

/// The text, or what came before the first thing that is not UTF-16.
fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, String> {
    let (pairs, odd) = bytes.as_chunks::<2>();
    let mut text = String::new();
    for letter in char::decode_utf16(pairs.iter().copied().map(unit)) {
        match letter {
            Ok(letter) if letter != '\0' => text.push(letter),
            _ => return Err(text),
        }
    }
    if odd.is_empty() { Ok(text) } else { Err(text) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decode(bytes: impl IntoIterator<Item = u8>) -> Result<Text> {
        Text::decode("file".into(), bytes.into_iter().collect())
    }

    #[test]
    fn every_way_of_saving_gives_the_same_text() {
        let clean = "a = \"é😀\"\nb = 1\n";
        for ending in ["\n", "\r\n", "\r"] {
            for mark in ["", "\u{FEFF}"] {
                let saved = format!("{mark}{}", clean.replace('\n', ending));
                let little = saved.encode_utf16().flat_map(u16::to_le_bytes);
                let big = saved.encode_utf16().flat_map(u16::to_be_bytes);
                for text in [decode(saved.bytes()), decode(little), decode(big)] {
                    assert_eq!(text.unwrap().contents, clean);
                }
            }
        }
    }

    #[test]
    fn another_encoding_is_refused_at_its_first_odd_byte() {
        let shown = decode(*b"a = 1\r\nb = \"caf\xe9\"").unwrap_err().render(false);
        assert!(shown.contains("file:2:9") && shown.contains("save it again as UTF-8"), "{shown}");
    }

    #[test]
    fn an_unknown_json_key_gets_a_place_and_a_suggestion() {
        #[derive(Debug, serde::Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Known {
            #[serde(rename = "percent")]
            _percent: u8,
        }
        let text = decode("{\n  \"precent\": 1}".bytes()).unwrap();
        let shown = text.json::<Known>().unwrap_err().render(false);
        assert!(shown.contains("file:2:") && shown.contains("did you mean `percent`?"), "{shown}");
    }

    #[test]
    fn deep_nesting_is_refused() {
        let nested = "[".repeat(100_000);
        let json = decode(nested.bytes()).unwrap().json::<serde_json::Value>();
        assert!(json.unwrap_err().to_string().contains("recursion limit"));
        let toml = decode(format!("a = {nested}").bytes()).unwrap().toml::<toml::Table>();
        assert!(toml.unwrap_err().to_string().contains("recurs"));
    }
}
