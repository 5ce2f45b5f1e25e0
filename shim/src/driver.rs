//! The shim's own calls to the driver. They meet no fault, and are not counted.

use std::ffi::CStr;
use std::ptr::{null, null_mut};

use cufault_api::Symbol;
use cufault_api::cuda::*;

use crate::door::loader;

/// The handles of the two default streams.
pub const LEGACY: u64 = 1;
pub const PER_THREAD: u64 = 2;

pub type Result<T = ()> = std::result::Result<T, CUresult>;

/// Calls an entry point, casting each argument. One that the driver lacks is NOT_FOUND.
///
/// Callers pass pointers to live values of the right type, and handles that came from the driver or
/// that the program is passing to it.
macro_rules! cu {
    ($name:ident($($argument:expr),*)) => {{
        const SYMBOL: cufault_api::Symbol = cufault_api::Symbol::named(stringify!($name));
        match $crate::door::loader::in_driver(SYMBOL) {
            None => Err(cufault_api::cuda::CUDA_ERROR_NOT_FOUND),
            // SAFETY: the address is that of the function with this prototype.
            Some(address) => $crate::driver::checked(unsafe {
                std::mem::transmute::<usize, cufault_api::prototypes::$name>(address)(
                    $($argument as _),*
                )
            }),
        }
    }};
}
pub(crate) use cu;

pub fn checked(code: CUresult) -> Result {
    if code == CUDA_SUCCESS { Ok(()) } else { Err(code) }
}

/// The value that `call` writes through the pointer that it is given.
pub fn get<T: Default>(call: impl FnOnce(*mut T) -> Result) -> Result<T> {
    let mut value = T::default();
    call(&raw mut value).map(|()| value)
}

/// Runs `calls` so that they cannot invalidate a capture on another stream.
pub fn relaxed<T>(calls: impl FnOnce() -> T) -> T {
    let mut mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    let exchanged = cu!(cuThreadExchangeStreamCaptureMode(&raw mut mode));
    let value = calls();
    let _ = exchanged.and_then(|()| cu!(cuThreadExchangeStreamCaptureMode(&raw mut mode)));
    value
}

pub fn current_context() -> Option<u64> {
    get::<u64>(|out| cu!(cuCtxGetCurrent(out))).ok().filter(|context| *context != 0)
}

pub fn current_device() -> Option<i32> {
    get::<i32>(|out| cu!(cuCtxGetDevice(out))).ok()
}

/// Runs `calls` with `context` current.
pub fn in_context<T>(context: u64, calls: impl FnOnce() -> Result<T>) -> Result<T> {
    if current_context() == Some(context) {
        return calls();
    }
    cu!(cuCtxPushCurrent_v2(context))?;
    let value = calls();
    let _ = get::<u64>(|out| cu!(cuCtxPopCurrent_v2(out)));
    value
}

pub fn context_of(stream: u64) -> Option<u64> {
    match stream {
        LEGACY | PER_THREAD => current_context(),
        _ => get::<u64>(|out| cu!(cuStreamGetCtx(stream, out))).ok(),
    }
}

pub fn primary_is_active(device: u64) -> bool {
    let mut flags = 0u32;
    get::<i32>(|out| cu!(cuDevicePrimaryCtxGetState(device, &raw mut flags, out))) == Ok(1)
}

/// A device's primary context, if it is active.
pub fn primary_context(device: u64) -> Option<u64> {
    let retain = || get::<u64>(|out| cu!(cuDevicePrimaryCtxRetain(out, device))).ok();
    let context = primary_is_active(device).then(retain)??;
    cu!(cuDevicePrimaryCtxRelease_v2(device)).ok().map(|()| context)
}

/// Whether work on `stream` would enter, or break, a capture.
pub fn is_capturing(stream: u64) -> bool {
    match get::<u32>(|out| cu!(cuStreamIsCapturing(stream, out))) {
        Ok(status) => status != CU_STREAM_CAPTURE_STATUS_NONE,
        Err(code) => code == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
    }
}

/// The name of a `CUfunction` or a `CUkernel`: launches take either.
pub fn kernel_name(function: u64) -> Option<String> {
    let mut name = null::<std::ffi::c_char>();
    let named = cu!(cuFuncGetName(&raw mut name, function))
        .or_else(|_| cu!(cuKernelGetName(&raw mut name, function)));
    // SAFETY: the driver has given a C string.
    (named.is_ok() && !name.is_null())
        .then(|| unsafe { CStr::from_ptr(name) }.to_string_lossy().into())
}

pub fn names_kernels() -> bool {
    loader::in_driver(const { Symbol::named("cuFuncGetName") }).is_some()
}

pub fn is_loaded(function: u64) -> bool {
    get::<u32>(|out| cu!(cuFuncIsLoaded(out, function))) == Ok(CU_FUNCTION_LOADING_STATE_LOADED)
}

/// Loads a `CUfunction` or a `CUkernel`, and gives the local memory that each of its threads needs.
pub fn load(function: u64) -> u32 {
    let local = |function: u64| {
        let _ = cu!(cuFuncLoad(function));
        get::<u32>(|out| cu!(cuFuncGetAttribute(out, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, function)))
    };
    let of_kernel = |_| local(get::<u64>(|out| cu!(cuKernelGetFunction(out, function)))?);
    relaxed(|| local(function).or_else(of_kernel).unwrap_or(0))
}

/// Where an address lies.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Memory {
    Device,
    /// Pinned or managed: both the host and the device can reach it.
    Shared,
    Pageable,
}

pub fn memory_at(address: u64) -> Memory {
    let (mut kind, mut managed) = (0u32, 0u32);
    let mut asked = [CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED];
    let mut answers = [&raw mut kind, &raw mut managed];
    // Unlike the call for one attribute, this one does not log an error for pageable memory.
    let _ = cu!(cuPointerGetAttributes(2, asked.as_mut_ptr(), answers.as_mut_ptr(), address));
    match kind {
        CU_MEMORYTYPE_DEVICE if managed == 0 => Memory::Device,
        CU_MEMORYTYPE_DEVICE | CU_MEMORYTYPE_HOST => Memory::Shared,
        _ => Memory::Pageable,
    }
}

pub fn nodes_of(graph: u64) -> Vec<u64> {
    let count = get::<usize>(|out| cu!(cuGraphGetNodes(graph, null_mut::<u64>(), out)));
    let (mut nodes, mut count) = (vec![0u64; count.unwrap_or(0)], count.unwrap_or(0));
    if count == 0 || cu!(cuGraphGetNodes(graph, nodes.as_mut_ptr(), &raw mut count)).is_err() {
        nodes.clear();
    }
    nodes
}
