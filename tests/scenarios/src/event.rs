//! Events: marks in a stream that the host and other streams can wait for.

use std::ptr::null_mut;
use std::time::Duration;

use anyhow::{Context, Result};
use cudarc::driver::sys::{self, CUevent_flags, CUresult};

/// An event of the current context.
pub struct Event {
    pub(crate) raw: sys::CUevent,
}

// SAFETY: the driver's handles may be used from any thread.
unsafe impl Send for Event {}
// SAFETY: as above.
unsafe impl Sync for Event {}

impl Event {
    /// An event that only orders work.
    pub fn new() -> Result<Self> {
        Self::with_flags(CUevent_flags::CU_EVENT_DISABLE_TIMING as u32)
    }

    /// An event that also notes when it is reached.
    pub fn timed() -> Result<Self> {
        Self::with_flags(CUevent_flags::CU_EVENT_DEFAULT as u32)
    }

    /// An event that can be sent to another process.
    pub fn shared() -> Result<Self> {
        let untimed = CUevent_flags::CU_EVENT_DISABLE_TIMING as u32;
        Self::with_flags(untimed | CUevent_flags::CU_EVENT_INTERPROCESS as u32)
    }

    fn with_flags(flags: u32) -> Result<Self> {
        let mut raw = null_mut();
        // SAFETY: the output is valid.
        unsafe { call!(cuEventCreate(&mut raw, flags)) }?;
        Ok(Self { raw })
    }

    /// Whether the work before the last record is done. It is if there was no record.
    pub fn is_done(&self) -> Result<bool> {
        // SAFETY: the handle is live.
        match unsafe { sys::cuEventQuery(self.raw) } {
            CUresult::CUDA_ERROR_NOT_READY => Ok(false),
            code => code.result().map(|()| true).context("cuEventQuery"),
        }
    }

    /// Waits for the work before the last record.
    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the handle is live.
        unsafe { call!(cuEventSynchronize(self.raw)) }
    }

    /// The time since `start`. It does not wait: an event that is pending, or was never recorded,
    /// is an error.
    pub fn since(&self, start: &Event) -> Result<Duration> {
        let mut milliseconds = 0.0;
        // SAFETY: both handles are live, and the output is valid.
        unsafe { call!(cuEventElapsedTime_v2(&mut milliseconds, start.raw, self.raw)) }?;
        Ok(Duration::from_secs_f32(milliseconds.max(0.0) / 1000.0))
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: the handle is live, and not used again.
        unsafe { sys::cuEventDestroy_v2(self.raw) };
    }
}
