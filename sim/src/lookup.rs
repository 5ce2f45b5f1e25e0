//! The calls that work before `cuInit`: the version, entry point look-ups and error names.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr::{null, null_mut};
use std::sync::LazyLock;

use cufault_api::cuda::*;
use cufault_api::{Code, Library, Symbol};

use crate::call::{Call, Ptr, Status, require, valid};
use crate::exports;

/// The CUDA version of the real driver whose behaviour this one follows.
pub const VERSION: c_int = 13000;

pub fn version(_: Call, out: Ptr<c_int>) -> Status {
    out.put(VERSION)
}

/// The form of `base` that a program built for `version` calls, or why there is none.
fn variant(base: &str, version: c_int, per_thread: bool) -> Status<Symbol> {
    let mut all = Symbol::variants(base).filter(|symbol| symbol.library() == Library::Cuda);
    all.clone()
        .filter(|symbol| i64::from(symbol.since()) <= version.into())
        .filter(|symbol| per_thread || !symbol.per_thread())
        .max_by_key(|symbol| (symbol.since(), symbol.per_thread()))
        .ok_or_else(|| match all.next() {
            Some(_) => CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT,
            None => CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND,
        })
}

pub fn proc_address_v2(
    _: Call,
    name: Ptr<c_char>,
    out: Ptr<*mut c_void>,
    version: c_int,
    flags: u64,
    status: Ptr<CUdriverProcAddressQueryResult>,
) -> Status {
    let per_thread = u64::from(CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM);
    valid(version <= VERSION && flags <= per_thread)?;
    let found = variant(&name.text()?.to_string_lossy(), version, flags == per_thread);
    out.put(found.map_or(null_mut(), exports::address))?;
    status.offer(found.err().unwrap_or(CU_GET_PROC_ADDRESS_SUCCESS));
    Ok(())
}

pub fn proc_address(
    call: Call,
    name: Ptr<c_char>,
    out: Ptr<*mut c_void>,
    version: c_int,
    flags: u64,
) -> Status {
    proc_address_v2(call, name, out, version, flags, Ptr::NULL)?;
    require(!out.get()?.is_null(), CUDA_ERROR_NOT_FOUND)
}

/// The private tables that the CUDA runtime needs are undocumented, so there are none.
pub fn export_table(call: Call, out: Ptr<*const c_void>, _: Ptr<CUuuid>) -> Status {
    out.put(null())?;
    call.lacks("cuGetExportTable, which the CUDA runtime (cudart) needs,")
}

/// A text for each of a library's result codes, which lasts as long as the process.
pub struct Texts(BTreeMap<u32, CString>);

impl Texts {
    pub fn new(library: Library, text: fn(Code) -> String) -> Self {
        let entry = |code: Code| (code.number, CString::new(text(code)).unwrap_or_default());
        Self(Code::all(library).map(entry).collect())
    }

    pub fn get(&self, code: u32) -> Option<&CStr> {
        self.0.get(&code).map(CString::as_c_str)
    }

    fn report(&self, code: u32, out: Ptr<*const c_char>) -> Status {
        let text = self.get(code);
        out.put(text.map_or(null(), CStr::as_ptr))?;
        valid(text.is_some())
    }
}

pub fn error_name(_: Call, code: CUresult, out: Ptr<*const c_char>) -> Status {
    static NAMES: LazyLock<Texts> =
        LazyLock::new(|| Texts::new(Library::Cuda, |code| code.name.to_owned()));
    NAMES.report(code, out)
}

pub fn error_string(_: Call, code: CUresult, out: Ptr<*const c_char>) -> Status {
    static STRINGS: LazyLock<Texts> = LazyLock::new(|| Texts::new(Library::Cuda, describe));
    STRINGS.report(code, out)
}

/// The code's name in plain words, except where programs commonly match the driver's own phrase.
fn describe(code: Code) -> String {
    match code.number {
        CUDA_SUCCESS => "no error".into(),
        CUDA_ERROR_INVALID_VALUE => "invalid argument".into(),
        CUDA_ERROR_NOT_READY => "device not ready".into(),
        CUDA_ERROR_ILLEGAL_ADDRESS => "an illegal memory access was encountered".into(),
        CUDA_ERROR_ASSERT => "device-side assert triggered".into(),
        CUDA_ERROR_LAUNCH_FAILED => "unspecified launch failure".into(),
        CUDA_ERROR_NOT_SUPPORTED => "operation not supported".into(),
        CUDA_ERROR_UNKNOWN => "unknown error".into(),
        _ => code.short_name().to_lowercase().replace('_', " "),
    }
}
