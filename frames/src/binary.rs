//! One ELF file's debug info and symbols.

use std::cell::OnceCell;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use addr2line::Loader;
use memmap2::Mmap;
use object::elf::STT_FUNC;
use object::read::elf::{ElfFile64, Sym};
use object::{NativeEndian, Object};

use crate::{function, path};

type Elf<'data> = ElfFile64<'data, NativeEndian>;

/// Where distributions install detached debug info.
const DEBUG_ROOT: &str = "/usr/lib/debug";

/// These are on every stack and are never what a filter means, so their detached debug info,
/// which is large and compressed, is left unread.
const RUNTIME: [&str; 6] =
    ["libc.so", "libc-2", "ld-linux", "libpthread", "libstdc++.so", "libgcc_s.so"];

/// One level of a call, as debug info describes it.
pub(crate) struct Call {
    pub source: Option<(String, u32)>,
    pub function: Option<String>,
}

struct Function {
    start: u64,
    end: u64,
    /// An offset in the string table.
    name: u32,
}

pub(crate) struct Binary {
    /// The detached debug file if there is one, else the module.
    file: Mmap,
    debug: Option<Loader>,
    /// Sorted by start.
    functions: OnceCell<Vec<Function>>,
}

impl Binary {
    pub(crate) fn open(module: &str) -> Option<Self> {
        let mut path = PathBuf::from(module);
        let mut file = map(&path)?;
        let elf = Elf::parse(&*file).ok()?;
        let is_runtime = RUNTIME.iter().any(|name| path::file_name(module).starts_with(name));
        if !has_debug_info(&elf)
            && !is_runtime
            && let Some(found) = detached(&path, &elf)
        {
            (path, file) = found;
        }
        let elf = Elf::parse(&*file).ok()?;
        let debug = has_debug_info(&elf)
            .then(|| Loader::new_with_sup(&path, supplement(&path, &elf)).ok())
            .flatten();
        Some(Self { file, debug, functions: OnceCell::new() })
    }

    /// The calls that debug info places at an address: the inlined ones, innermost first, and
    /// then the function that holds them.
    pub(crate) fn calls(&self, address: u64) -> Vec<Call> {
        let mut calls = Vec::new();
        let Some(debug) = &self.debug else { return calls };
        let Ok(mut frames) = debug.find_frames(address) else { return calls };
        let mut name = None;
        while let Ok(Some(frame)) = frames.next() {
            name = frame.function.and_then(|name| Some(name.raw_name().ok()?.into_owned()));
            calls.push(Call {
                source: frame.location.and_then(|at| Some((path::tidy(at.file?), at.line?))),
                function: name.as_deref().map(readable),
            });
        }
        // Line tables alone, and GCC for static functions, leave the namespace out.
        if !name.is_some_and(|name| function::is_mangled(&name))
            && let Some(outermost) = calls.last_mut()
            && let Some(symbol) = self.symbol(address)
            && (outermost.function.is_none() || symbol.contains("::"))
        {
            outermost.function = Some(symbol);
        }
        calls
    }

    /// The function that the symbol table places at an address.
    pub(crate) fn symbol(&self, address: u64) -> Option<String> {
        let elf = Elf::parse(&*self.file).ok()?;
        let full = elf.elf_symbol_table();
        let table = if full.is_empty() { elf.elf_dynamic_symbol_table() } else { full };
        let endian = elf.endian();
        let functions = self.functions.get_or_init(|| {
            let symbols = table.iter().filter(|symbol| symbol.st_type() == STT_FUNC);
            let mut functions: Vec<_> = symbols
                .map(|symbol| Function {
                    start: symbol.st_value(endian),
                    end: symbol.st_value(endian).saturating_add(symbol.st_size(endian)),
                    name: symbol.st_name(endian),
                })
                .collect();
            functions.sort_unstable_by_key(|function| (function.start, function.end));
            functions
        });
        let before = functions.partition_point(|function| function.start <= address);
        // In a stripped file the nearest symbol is mostly some other, exported function.
        let found = functions.get(before.checked_sub(1)?).filter(|found| address < found.end)?;
        Some(function::demangle(&String::from_utf8_lossy(table.strings().get(found.name).ok()?)))
    }
}

fn readable(name: &str) -> String {
    if function::is_mangled(name) { function::demangle(name) } else { name.to_owned() }
}

#[allow(unsafe_code)]
fn map(path: &Path) -> Option<Mmap> {
    // Opening a pipe would wait, and paths from a journal are not to be trusted.
    fs::metadata(path).ok().filter(fs::Metadata::is_file)?;
    // SAFETY: linkers replace their output rather than rewrite it, as running programs map it too.
    unsafe { Mmap::map(&File::open(path).ok()?) }.ok()
}

fn has_debug_info(elf: &Elf) -> bool {
    [".debug_info", ".zdebug_info"].iter().any(|name| elf.section_by_name(name).is_some())
}

/// The module's detached debug file, looked for where GDB looks.
fn detached(module: &Path, elf: &Elf) -> Option<(PathBuf, Mmap)> {
    let build_id = elf.build_id().ok().flatten();
    let mut candidates: Vec<_> = build_id.and_then(by_build_id).into_iter().collect();
    if let Ok(Some((name, _checksum))) = elf.gnu_debuglink()
        && let Ok(module) = module.canonicalize()
        && let Some(folder) = module.parent()
    {
        let mirror = Path::new(DEBUG_ROOT).join(folder.strip_prefix("/").unwrap_or(folder));
        let folders = [folder.to_owned(), folder.join(".debug"), mirror];
        candidates.extend(folders.map(|folder| folder.join(OsStr::from_bytes(name))));
    }
    candidates.into_iter().find_map(|path| {
        let file = map(&path)?;
        let debug = Elf::parse(&*file).ok()?;
        // A file left from an earlier build would give wrong lines.
        let fits = has_debug_info(&debug) && debug.build_id().ok().flatten() == build_id;
        fits.then_some((path, file))
    })
}

/// The file into which `dwz` moved what several debug files share.
fn supplement(debug_file: &Path, elf: &Elf) -> Option<PathBuf> {
    let (name, build_id) = elf.gnu_debugaltlink().ok()??;
    let named = debug_file.canonicalize().ok()?.parent()?.join(OsStr::from_bytes(name));
    [named].into_iter().chain(by_build_id(build_id)).find(|path| path.is_file())
}

fn by_build_id(build_id: &[u8]) -> Option<PathBuf> {
    let (first, rest) = build_id.split_first()?;
    let rest: String = rest.iter().map(|byte| format!("{byte:02x}")).collect();
    Some(format!("{DEBUG_ROOT}/.build-id/{first:02x}/{rest}.debug").into())
}
