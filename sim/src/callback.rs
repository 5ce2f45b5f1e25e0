//! Host functions. One thread runs them all, one at a time, as the real driver does.

use std::cell::Cell;
use std::collections::VecDeque;
use std::ffi::{c_uint, c_void};
use std::io;
use std::sync::{Condvar, Mutex, PoisonError};

use cufault_api::cuda::*;

use crate::call::{Call, Status, valid};
use crate::driver::Locked;
use crate::schedule::TaskId;
use crate::work::Work;

/// A function of the program's, with its argument.
#[derive(Clone, Copy)]
pub enum HostCall {
    /// It does not run once its context has faulted.
    Function(CUhostFn, *mut c_void),
    /// It always runs, and is told the stream's status.
    Callback(CUstreamCallback, CUstream, *mut c_void),
    /// That of a user object that has lost its last reference.
    Destructor(CUhostFn, *mut c_void, CUuserObject),
}

#[allow(unsafe_code)]
// SAFETY: the program hands these over to be called on a thread of the driver's.
unsafe impl Send for HostCall {}

/// Not a channel, whose first wait takes the loader's lock.
static QUEUE: Mutex<VecDeque<(HostCall, TaskId, CUresult)>> = Mutex::new(VecDeque::new());
static QUEUED: Condvar = Condvar::new();
thread_local!(static RUNNING: Cell<bool> = const { Cell::new(false) });

/// Whether the caller is inside a host function.
pub fn is_running() -> bool {
    RUNNING.get()
}

/// Calls `function` in its turn, and then ends `task`.
pub fn run(function: HostCall, task: TaskId, status: CUresult) {
    QUEUE.lock().unwrap_or_else(PoisonError::into_inner).push_back((function, task, status));
    QUEUED.notify_one();
}

pub fn start() -> io::Result<()> {
    crate::threads::spawn(c"sim-callbacks", serve)
}

fn next() -> Option<(HostCall, TaskId, CUresult)> {
    QUEUED.wait_while(QUEUE.lock().ok()?, |queue| queue.is_empty()).ok()?.pop_front()
}

fn serve() {
    RUNNING.set(true);
    while let Some((function, task, status)) = next() {
        invoke(function, status);
        let mut driver = Locked::new();
        if let HostCall::Destructor(_, _, object) = function {
            driver.user_objects.remove(&object);
        }
        driver.conclude(task, Ok(()));
        driver.advance();
    }
}

#[allow(unsafe_code)]
fn invoke(function: HostCall, status: CUresult) {
    // SAFETY: the program registered the function to be called with this argument.
    unsafe {
        match function {
            HostCall::Function(Some(function), data) if status == CUDA_SUCCESS => function(data),
            HostCall::Callback(Some(function), stream, data) => function(stream, status, data),
            HostCall::Destructor(Some(function), data, _) => function(data),
            _ => {}
        }
    }
}

pub fn launch(call: Call, stream: CUstream, function: CUhostFn, data: *mut c_void) -> Status {
    let mut driver = call.lock()?;
    let stream = driver.stream(call, stream)?;
    driver.submit(stream, Work::host(function, data)?).map(drop)
}

/// The mode only chooses how the driver's thread waits.
pub fn launch_v2(
    call: Call,
    stream: CUstream,
    function: CUhostFn,
    data: *mut c_void,
    _mode: c_uint,
) -> Status {
    launch(call, stream, function, data)
}

pub fn add(
    call: Call,
    handle: CUstream,
    function: CUstreamCallback,
    data: *mut c_void,
    flags: c_uint,
) -> Status {
    let mut driver = call.lock()?;
    let stream = driver.stream(call, handle)?;
    valid(function.is_some() && flags == 0)?;
    driver.refuse_capture(stream)?;
    driver.submit(stream, Work::Host(HostCall::Callback(function, handle, data))).map(drop)
}
