//! Faults that last for one block, over the C functions of the preloaded shim.

#![allow(unsafe_code, reason = "the shim is reached through C functions")]

use std::ffi::{CStr, CString, c_char, c_int, c_long, c_ulong, c_void};
use std::fmt;

type Hook = unsafe extern "C" fn(*const c_char) -> c_int;
type Inject = unsafe extern "C" fn(*const c_char, c_int, *mut c_char, usize) -> c_long;
type Fired = extern "C" fn(c_long) -> c_ulong;
type Retract = extern "C" fn(c_long);

/// Why a fault could not be injected.
#[derive(Clone, PartialEq, Eq)]
pub enum Error {
    /// The process was started without cufault's shim.
    NotPreloaded,
    /// The shim would not take the request.
    Refused {
        /// The faults or calls that were asked for.
        request: String,
        /// What is wrong with them.
        reason: String,
    },
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotPreloaded => f.write_str(
                "cufault's shim is not preloaded, so no fault can be injected: \
                 run the tests as `cufault run --hook '*' -- cargo test`",
            ),
            Self::Refused { request, reason } => write!(f, "cufault refused `{request}`: {reason}"),
        }
    }
}

// `unwrap` and a test's `?` both print the debug form, and that is where people meet this error.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}

/// Faults that are in force until this guard is dropped.
///
/// ```no_run
/// # fn allocate() -> Result<(), ()> { Ok(()) }
/// let injection = cufault_testkit::Injection::new("cuMemAlloc:fail=OUT_OF_MEMORY")?;
/// assert!(allocate().is_err());
/// injection.assert_fired();
/// # Ok::<(), cufault_testkit::Error>(())
/// ```
///
/// Programs cache the driver's function pointers, so a call must be hooked before its first use:
/// by `cufault run --hook CALLS`, by [`hook`], or by this injection if it comes first.
#[derive(Debug)]
#[must_use = "the faults end when the guard is dropped"]
pub struct Injection {
    faults: String,
    handle: c_long,
    fired: Fired,
    retract: Retract,
}

impl Injection {
    /// Injects `faults` into the calls of this thread, which leaves parallel tests alone.
    pub fn new(faults: &str) -> Result<Self, Error> {
        Self::inject(faults, true)
    }

    /// Injects `faults` into the calls of every thread of this process.
    pub fn in_all_threads(faults: &str) -> Result<Self, Error> {
        Self::inject(faults, false)
    }

    fn inject(faults: &str, this_thread_only: bool) -> Result<Self, Error> {
        // SAFETY: these are the signatures with which the shim exports the three functions.
        let (inject, fired, retract) = unsafe {
            (
                std::mem::transmute::<*mut c_void, Inject>(exported(c"cufault_inject")?),
                std::mem::transmute::<*mut c_void, Fired>(exported(c"cufault_fired")?),
                std::mem::transmute::<*mut c_void, Retract>(exported(c"cufault_retract")?),
            )
        };
        let text = c_text(faults)?;
        let mut reason = [0u8; 1024];
        // SAFETY: `text` ends in NUL, and `reason` has room for the capacity given.
        let handle = unsafe {
            inject(text.as_ptr(), this_thread_only.into(), reason.as_mut_ptr().cast(), reason.len())
        };
        if handle < 0 {
            let reason = CStr::from_bytes_until_nul(&reason).unwrap_or_default();
            return Err(refused(faults, &reason.to_string_lossy()));
        }
        Ok(Self { faults: faults.to_owned(), handle, fired, retract })
    }

    /// How often the faults have fired so far.
    pub fn fired(&self) -> usize {
        (self.fired)(self.handle) as usize
    }

    /// Ends the injection, and panics unless it fired: a test proves nothing about a fault that
    /// it never reached.
    #[track_caller]
    pub fn assert_fired(self) {
        assert!(self.fired() > 0, "the fault `{}` never fired", self.faults);
    }
}

impl Drop for Injection {
    fn drop(&mut self) {
        (self.retract)(self.handle);
    }
}

/// Hooks `calls` (`"*"` for all) for look-ups from now on, so that faults can be injected later.
pub fn hook(calls: &str) -> Result<(), Error> {
    // SAFETY: this is the signature with which the shim exports the function.
    let hook = unsafe { std::mem::transmute::<*mut c_void, Hook>(exported(c"cufault_hook")?) };
    let text = c_text(calls)?;
    // SAFETY: `text` ends in NUL.
    match unsafe { hook(text.as_ptr()) } {
        0.. => Ok(()),
        _ => Err(refused(calls, "it names no call; see `cufault list calls`")),
    }
}

fn exported(name: &CStr) -> Result<*mut c_void, Error> {
    // SAFETY: `name` ends in NUL.
    let address = unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) };
    if address.is_null() { Err(Error::NotPreloaded) } else { Ok(address) }
}

fn c_text(request: &str) -> Result<CString, Error> {
    CString::new(request).map_err(|_| refused(request, "it holds a NUL character"))
}

fn refused(request: &str, reason: &str) -> Error {
    Error::Refused { request: request.to_owned(), reason: reason.to_owned() }
}
