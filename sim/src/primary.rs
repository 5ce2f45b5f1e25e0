//! The device's primary context, which keeps its handle when it is reset or released.

use std::ffi::{c_int, c_uint};

use cufault_api::cuda::*;

use crate::call::{Call, Ptr, Status, require, valid};
use crate::device;
use crate::table::fresh_handle;

pub struct Primary {
    handle: CUcontext,
    retained: u64,
    flags: c_uint,
}

impl Default for Primary {
    fn default() -> Self {
        Self { handle: fresh_handle(), retained: 0, flags: 0 }
    }
}

impl Primary {
    pub fn is(&self, context: CUcontext) -> bool {
        self.handle == context
    }
}

pub fn retain(call: Call, out: Ptr<CUcontext>, device: CUdevice) -> Status {
    device::check(call, device).and(out.check())?;
    let mut driver = call.lock()?;
    let Primary { handle, flags, .. } = driver.primary;
    if !driver.contexts.contains_key(&handle) {
        driver.open_context(handle, flags)?;
    }
    driver.primary.retained += 1;
    out.put(handle)
}

pub fn release(call: Call, device: CUdevice) -> Status {
    device::check(call, device)?;
    let mut driver = call.lock()?;
    require(driver.primary.retained > 0, CUDA_ERROR_INVALID_CONTEXT)?;
    driver.primary.retained -= 1;
    let Primary { handle, retained, .. } = driver.primary;
    if retained == 0 { driver.close_context(handle) } else { Ok(()) }
}

pub fn reset(call: Call, device: CUdevice) -> Status {
    device::check(call, device)?;
    let driver = call.lock()?;
    let handle = driver.primary.handle;
    driver.close_context(handle)
}

pub fn state(call: Call, device: CUdevice, flags: Ptr<c_uint>, active: Ptr<c_int>) -> Status {
    device::check(call, device)?;
    let driver = call.lock()?;
    flags.put(driver.primary.flags)?;
    active.put(driver.contexts.contains_key(&driver.primary.handle).into())
}

pub fn set_flags(call: Call, device: CUdevice, flags: c_uint) -> Status {
    device::check(call, device)?;
    valid(flags & !CU_CTX_FLAGS_MASK == 0)?;
    let mut driver = call.lock()?;
    driver.primary.flags = flags;
    let handle = driver.primary.handle;
    if let Ok(context) = driver.contexts.edit(handle) {
        context.flags = flags;
    }
    Ok(())
}
