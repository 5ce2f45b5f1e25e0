//! Telling what a program is without running it.

use std::ffi::OsStr;
use std::fs::File;
use std::path::{Path, PathBuf};

use object::{Object, ObjectSection, ReadCache};

/// A program's name, without its folder.
pub fn name(program: &OsStr) -> &str {
    Path::new(program).file_name().and_then(OsStr::to_str).unwrap_or_default()
}

/// A program's constant data, and the names of what it links to. A script has none.
#[derive(Default)]
pub struct Strings(Vec<u8>);

impl Strings {
    /// Reads those of `program`, which is looked up as a shell would.
    pub fn of(program: &OsStr) -> Self {
        locate(Path::new(program)).and_then(|file| Self::read(&file)).unwrap_or_default()
    }

    fn read(file: &Path) -> Option<Self> {
        /// Beyond this a section is data, such as a model's weights, and too slow to search.
        const LARGEST: u64 = 256 << 20;
        let cache = ReadCache::new(File::open(file).ok()?);
        let binary = object::File::parse(&cache).ok()?;
        let sections = [".rodata", ".dynstr"].map(|name| binary.section_by_name(name));
        let sections = sections.iter().flatten().filter(|section| section.size() <= LARGEST);
        Some(Self(sections.filter_map(|section| section.data().ok()).collect::<Vec<_>>().concat()))
    }

    /// Whether they hold `words`, joined by `separator`. In one piece the text would be among
    /// cufault's own strings too.
    pub fn hold(&self, words: &[&str], separator: &str) -> bool {
        let text = std::hint::black_box(words).join(separator);
        memchr::memmem::find(&self.0, text.as_bytes()).is_some()
    }
}

fn locate(program: &Path) -> Option<PathBuf> {
    if program.components().count() > 1 {
        return program.is_file().then(|| program.into());
    }
    let folders = std::env::var_os("PATH")?;
    std::env::split_paths(&folders).map(|folder| folder.join(program)).find(|file| file.is_file())
}
