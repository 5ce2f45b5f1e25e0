//! Which loaded file an address belongs to.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_int, c_void};
use std::sync::Arc;
use std::{env, fs, path, slice};

use cufault_injector::Frame;

/// Whose code a native frame is.
#[derive(Clone, Copy)]
pub(super) enum Owner {
    Program,
    /// CPython's executable or library.
    Interpreter,
}

/// The frames of the addresses seen so far.
#[derive(Default)]
pub(super) struct Modules {
    unloads: u64,
    frames: BTreeMap<usize, Option<(Arc<Frame>, Owner)>>,
    /// By load bias, since finding a path can mean reading `/proc`.
    paths: BTreeMap<usize, String>,
}

impl Modules {
    /// Starts afresh if a library was unloaded, as another may have its addresses now.
    pub(super) fn forget_if_unloaded(&mut self) {
        let unloads = find_loaded(|module| Some(module.dlpi_subs)).unwrap_or(0);
        if unloads != self.unloads {
            *self = Self { unloads, ..Self::default() };
        }
    }

    /// The frame at a run-time address; none for generated code, and for the shared library that
    /// holds this crate.
    pub(super) fn find(&mut self, address: usize) -> Option<(Arc<Frame>, Owner)> {
        self.frames.entry(address).or_insert_with(|| look_up(address, &mut self.paths)).clone()
    }
}

fn look_up(address: usize, paths: &mut BTreeMap<usize, String>) -> Option<(Arc<Frame>, Owner)> {
    let (name, bias, ours) = find_loaded(|module| {
        holds(module, address).then(|| {
            (name(module), module.dlpi_addr as usize, holds(module, look_up as *const () as usize))
        })
    })?;
    if ours && !name.is_empty() {
        return None;
    }
    let module = paths.entry(bias).or_insert_with(|| absolute(&name, address)).clone();
    let owner =
        if crate::path::is_interpreter(&module) { Owner::Interpreter } else { Owner::Program };
    super::python::notice(&name, &module);
    Some((Arc::new(Frame::Native { module, address: address.wrapping_sub(bias) as u64 }), owner))
}

/// The loader knows the main program by no name, and a library by the one it was asked for, which
/// may be relative to a folder that the process has since left.
fn absolute(name: &str, address: usize) -> String {
    if name.starts_with('/') {
        return name.to_owned();
    }
    mapped_file(address).unwrap_or_else(|| {
        let guess = if name.is_empty() { env::current_exe() } else { path::absolute(name) };
        guess.map_or_else(|_| name.to_owned(), |path| path.to_string_lossy().into_owned())
    })
}

fn mapped_file(address: usize) -> Option<String> {
    let maps = fs::read("/proc/self/maps").ok()?;
    String::from_utf8_lossy(&maps).lines().find_map(|line| {
        let (start, end) = line.split_once(' ')?.0.split_once('-')?;
        let range = usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?;
        let file = line.get(line.find('/')?..)?;
        range.contains(&address).then(|| file.trim_end_matches(" (deleted)").to_owned())
    })
}

fn name(module: &libc::dl_phdr_info) -> String {
    if module.dlpi_name.is_null() {
        return String::new();
    }
    // SAFETY: the loader's names are C strings that live as long as their module.
    unsafe { CStr::from_ptr(module.dlpi_name) }.to_string_lossy().into_owned()
}

fn holds(module: &libc::dl_phdr_info, address: usize) -> bool {
    if module.dlpi_phdr.is_null() {
        return false;
    }
    // SAFETY: the loader describes the module's program headers by this pointer and count.
    let headers = unsafe { slice::from_raw_parts(module.dlpi_phdr, module.dlpi_phnum.into()) };
    let address = (address as u64).wrapping_sub(module.dlpi_addr);
    headers.iter().any(|header| {
        header.p_type == libc::PT_LOAD && address.wrapping_sub(header.p_vaddr) < header.p_memsz
    })
}

/// The first answer that `ask` gives for a loaded module.
fn find_loaded<T>(mut ask: impl FnMut(&libc::dl_phdr_info) -> Option<T>) -> Option<T> {
    type Visitor<'a> = &'a mut dyn FnMut(&libc::dl_phdr_info) -> bool;

    unsafe extern "C" fn visit(
        module: *mut libc::dl_phdr_info,
        _size: usize,
        visitor: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes a valid description, and the pointer given to it below.
        unsafe { (*visitor.cast::<Visitor>())(&*module) }.into()
    }

    let mut answer = None;
    let mut visitor: Visitor = &mut |module| {
        answer = ask(module);
        answer.is_some()
    };
    // SAFETY: `visit` gets the visitor that it expects, which outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut visitor).cast()) };
    answer
}
