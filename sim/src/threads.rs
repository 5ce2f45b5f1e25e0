//! The simulator's own threads.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_void};
use std::{io, ptr};

/// Starts a C thread, with the stack that the program's callbacks may expect. One of Rust's own
/// needs the loader's lock to start, which a library's constructor holds while it waits for work.
pub fn spawn(name: &CStr, run: fn()) -> io::Result<()> {
    extern "C" fn start(run: *mut c_void) -> *mut c_void {
        // SAFETY: `spawn` passes a function of this type.
        unsafe { std::mem::transmute::<*mut c_void, fn()>(run)() };
        ptr::null_mut()
    }
    let mut thread = 0;
    // SAFETY: `thread` is a live local, and names a thread that never ends once it is written.
    unsafe {
        match libc::pthread_create(&mut thread, ptr::null(), start, run as *mut c_void) {
            0 => _ = libc::pthread_setname_np(thread, name.as_ptr()),
            error => return Err(io::Error::from_raw_os_error(error)),
        }
    }
    Ok(())
}
