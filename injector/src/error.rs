//! The error for text that is not a fault, or not a value.

use std::fmt;
use std::ops::Range;

use crate::suggest;

/// What was wrong with some text, where, and what to do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ParseError {
    /// What was wrong.
    pub message: String,
    /// The bytes at fault, in the text that was given.
    pub span: Range<usize>,
    /// What to do.
    pub help: Option<String>,
}

impl ParseError {
    /// An error about the whole of `text`.
    pub fn new(text: &str, message: impl Into<String>) -> Self {
        Self { message: message.into(), span: 0..text.len(), help: None }
    }

    /// An error for a `kind` of name that is none of `known`, with the nearest that is.
    pub fn unknown<'a>(kind: &str, text: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        let help = suggest::nearest(text, known).map(|name| format!("did you mean `{name}`?"));
        Self { help, ..Self::new(text, format!("unknown {kind} `{}`", text.escape_debug())) }
    }

    /// Says what to do.
    pub fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    /// Says what to do, unless that is said already.
    pub fn or_help(self, help: impl Into<String>) -> Self {
        if self.help.is_some() { self } else { self.help(help) }
    }

    /// Turns a span within `part` into one within `whole`, of which `part` is a slice.
    pub(crate) fn within(self, part: &str, whole: &str) -> Self {
        let offset = part.as_ptr().addr() - whole.as_ptr().addr();
        Self { span: self.span.start + offset..self.span.end + offset, ..self }
    }
}

impl fmt::Display for ParseError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        self.help.iter().try_for_each(|help| write!(f, "; {help}"))
    }
}

impl std::error::Error for ParseError {}
