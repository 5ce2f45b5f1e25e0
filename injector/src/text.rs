//! Reading the user's files, however their editor saved them.

use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::Path;

use serde::de::DeserializeOwned;

use crate::{ParseError, suggest};

/// The most bytes in a file that a person writes: a plan, or a cufaultinj configuration.
pub const CONFIGURATION_LIMIT: u64 = 4 << 20;

/// The bytes of a file, if they are at most `limit`. The error names the file.
pub fn read(path: &Path, limit: u64) -> Result<Vec<u8>, String> {
    let name = path.display();
    let unreadable = |error| format!("reading {name}: {error}");
    let too_large = || format!("{name} is larger than the limit of {} MiB", limit >> 20);
    let file = File::open(path).map_err(unreadable)?;
    if file.metadata().map_err(unreadable)?.len() > limit {
        return Err(too_large());
    }
    // A pipe or a device has no length to check first.
    let mut bytes = Vec::new();
    if file.take(limit + 1).read_to_end(&mut bytes).map_err(unreadable)? as u64 > limit {
        return Err(too_large());
    }
    Ok(bytes)
}

/// UTF-8 or UTF-16 as text, with `\n` for every line ending and no byte order mark. For any other
/// encoding, the text up to the first odd byte comes with an error that points there.
pub fn decode(name: &str, bytes: Vec<u8>) -> (String, Option<ParseError>) {
    // JSON and TOML begin with an ASCII character, so a zero byte gives away unmarked UTF-16.
    let decoded = match bytes[..] {
        [0xFF, 0xFE, 0, 0, ..] | [0, 0, 0xFE, 0xFF, ..] => Err(String::new()),
        [0xFF, 0xFE, ..] | [1..=0x7F, 0, ..] => utf16(&bytes, u16::from_le_bytes),
        [0xFE, 0xFF, ..] | [0, 1..=0x7F, ..] => utf16(&bytes, u16::from_be_bytes),
        _ => String::from_utf8(bytes).map_err(|error| {
            let readable = &error.as_bytes()[..error.utf8_error().valid_up_to()];
            String::from_utf8_lossy(readable).into()
        }),
    };
    let (Ok(text) | Err(text)) = &decoded;
    let text = text.trim_start_matches('\u{FEFF}').replace("\r\n", "\n").replace('\r', "\n");
    let error = decoded.is_err().then(|| ParseError {
        message: format!("{name} is neither UTF-8 nor UTF-16"),
        span: text.len()..text.len(),
        help: Some("save it again as UTF-8".into()),
    });
    (text, error)
}

/// Reads text as JSON, nested at most 128 deep.
pub fn json<T: DeserializeOwned>(text: &str) -> Result<T, ParseError> {
    serde_json::from_str(text).map_err(|error| {
        let lines = text.split_inclusive('\n').take(error.line().saturating_sub(1));
        let at = lines.map(str::len).sum::<usize>() + error.column().saturating_sub(1);
        let message = error.to_string();
        let place = format!(" at line {} column {}", error.line(), error.column());
        complaint(text, message.strip_suffix(&place).unwrap_or(&message), at..at + 1)
    })
}

/// Restates one of serde's messages about `text`, with the nearest right spelling where it lists
/// some.
pub fn complaint(text: &str, message: &str, span: Range<usize>) -> ParseError {
    const LONGEST: usize = 500;
    let message = message.trim().replacen("unknown field", "unknown key", 1);
    let message = message.replacen("missing field", "missing key", 1);
    let whole = |message: String, kind| message.replace(kind, "expected a whole number");
    let message = ["expected u16", "expected u32", "expected u64"].into_iter().fold(message, whole);
    let clipped = |text: &str| text.chars().take(LONGEST).collect::<String>();
    match message.rsplit_once("`, expected ") {
        Some((unknown, known)) if unknown.starts_with("unknown ") => {
            let wrong = clipped(unknown.split_once('`').map_or("", |(_, word)| word));
            let words = known.trim_start_matches("one of ").replace(" or ", ", ");
            let words = words.split(", ").map(|word| word.trim_matches('`'));
            let help = match suggest::nearest(&wrong, words) {
                Some(right) => format!("did you mean `{right}`?"),
                None => format!("expected {known}"),
            };
            ParseError { message: clipped(unknown) + "`", span, help: Some(help) }
        }
        _ => {
            let help = stray(text, span.start).map(Into::into);
            ParseError { message: clipped(&message), span, help }
        }
    }
}

/// What copying or exporting left on the line that holds the byte `at`.
fn stray(text: &str, at: usize) -> Option<&'static str> {
    let number = text.bytes().take(at).filter(|byte| *byte == b'\n').count();
    let line = text.split('\n').nth(number)?;
    Some(match line.trim_start() {
        _ if text.trim().is_empty() => "the file is empty",
        start if start.starts_with("```") => "remove the Markdown fence around the text",
        start if start.starts_with("//") || start.starts_with("/*") => "remove this comment",
        _ if line.contains(['\u{A0}', '\u{202F}', '\u{200B}']) => {
            "this line holds a no-break or zero-width space; type its spaces again"
        }
        _ if line.contains(['“', '”', '‘', '’']) => {
            "this line holds curly quotes; use straight ones"
        }
        _ => return None,
    })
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
