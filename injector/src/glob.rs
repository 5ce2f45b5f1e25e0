//! Globs, which know only `*` and `?`: the brackets in `test_main[DeviceMR]` are literal.

use wildmatch::WildMatch;

/// Whether the whole of `text` fits `pattern`.
pub fn matches(pattern: &str, text: &str) -> bool {
    if is_pattern(pattern) { WildMatch::new(pattern).matches(text) } else { pattern == text }
}

/// Whether `text` holds a wildcard.
pub fn is_pattern(text: &str) -> bool {
    text.contains(['*', '?'])
}
