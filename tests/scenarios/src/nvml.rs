//! The little of NVML that a health check needs.

use std::ffi::{c_uint, c_void};
use std::fmt;

use anyhow::{Context, Result};
use libloading::Library;

/// An NVML return code other than success.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Error(c_uint);

impl Error {
    /// This hardware cannot answer the query. Nothing is wrong with it.
    pub const NOT_SUPPORTED: Self = Self(3);
    /// The GPU has fallen off the bus.
    pub const GPU_IS_LOST: Self = Self(15);

    fn check(code: c_uint) -> Result<(), Self> {
        if code == 0 { Ok(()) } else { Err(Self(code)) }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::NOT_SUPPORTED => f.write_str("NVML_ERROR_NOT_SUPPORTED"),
            Self::GPU_IS_LOST => f.write_str("NVML_ERROR_GPU_IS_LOST"),
            Self(code) => write!(f, "NVML error {code}"),
        }
    }
}

impl std::error::Error for Error {}

type Bare = unsafe extern "C" fn() -> c_uint;
type ByIndex = unsafe extern "C" fn(c_uint, *mut *mut c_void) -> c_uint;
type Query = unsafe extern "C" fn(*mut c_void, *mut c_uint) -> c_uint;

/// The first GPU, as NVML sees it.
pub struct Gpu {
    handle: *mut c_void,
    power_usage: Query,
    shutdown: Bare,
}

impl Gpu {
    /// Loads and starts NVML.
    pub fn first() -> Result<Self> {
        // SAFETY: the signatures are NVML's, the output is valid, and the library stays loaded.
        unsafe {
            let library = Library::new("libnvidia-ml.so.1")
                .context("no NVML: run under `cufault run --driver sim --`")?;
            let library = std::mem::ManuallyDrop::new(library);
            let mut gpu = Self {
                handle: std::ptr::null_mut(),
                power_usage: *library.get(b"nvmlDeviceGetPowerUsage")?,
                shutdown: *library.get(b"nvmlShutdown")?,
            };
            Error::check(library.get::<Bare>(b"nvmlInit_v2")?())?;
            let by_index = library.get::<ByIndex>(b"nvmlDeviceGetHandleByIndex_v2")?;
            Error::check(by_index(0, &mut gpu.handle))?;
            Ok(gpu)
        }
    }

    /// The power that the board draws.
    pub fn milliwatts(&self) -> Result<u32, Error> {
        let mut milliwatts = 0;
        // SAFETY: the handle is live, and the output is valid.
        Error::check(unsafe { (self.power_usage)(self.handle, &mut milliwatts) })?;
        Ok(milliwatts)
    }
}

impl Drop for Gpu {
    fn drop(&mut self) {
        // SAFETY: NVML counts its users, so this ends only our own use.
        unsafe { (self.shutdown)() };
    }
}
