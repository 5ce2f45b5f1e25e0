//! The nearest right spelling.

/// No name is this long, and comparing takes time in proportion.
const LONGEST: usize = 128;

/// The name most like `typed`, if any is close. Letter case does not count.
pub fn nearest<'a>(typed: &str, names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    if typed.is_empty() || typed.len() > LONGEST {
        return None;
    }
    let typed = typed.to_lowercase();
    let mut best = None;
    // Instrumented, comparing with every call's name would take nearly all of a fuzzer's time.
    for name in names.into_iter().take(if cfg!(fuzzing) { 16 } else { usize::MAX }) {
        let likeness = likeness(&typed, &name.to_lowercase());
        if likeness >= 0.5 && best.is_none_or(|(most, _)| likeness > most) {
            best = Some((likeness, name));
        }
    }
    best.map(|(_, name)| name)
}

/// A slip of a key or two is likeliest, then a name cut short, then anything else.
fn likeness(typed: &str, name: &str) -> f64 {
    let edits = strsim::osa_distance(typed, name);
    let alike = 1.0 - edits as f64 / typed.len().max(name.len()) as f64;
    if edits <= 2 && alike >= 0.6 {
        2.0 + alike
    } else if typed.len() >= 3 && name.contains(typed) {
        1.0 + alike
    } else {
        alike
    }
}
