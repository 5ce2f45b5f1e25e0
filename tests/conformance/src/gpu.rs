//! A context with cufault's kernels, and short ways to make what most cases need.

use std::cell::Cell;
use std::ffi::{CStr, c_void};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use cufault_api::cuda::*;

use crate::{cu, get, kernels, mismatch, ok, zeroed};

/// `CU_STREAM_LEGACY`.
pub const LEGACY: CUstream = 1 as _;
/// `CU_STREAM_PER_THREAD`.
pub const PER_THREAD: CUstream = 2 as _;
/// The granularity of virtual memory management.
pub const GRANULE: usize = 2 << 20;

/// How long a stream is held if nothing lets it go. Only a failing case takes that long.
const LONGEST_HOLD: Duration = Duration::from_secs(5);
/// How long a kernel runs beside a call that should wait for it.
const SHORT_HOLD: Duration = Duration::from_millis(150);
const WORDS: usize = 4096;

/// A word of pinned memory, which both the host and the device use.
#[derive(Clone, Copy)]
pub struct Word(&'static AtomicU32);

impl Word {
    /// Its value now.
    pub fn get(self) -> u32 {
        self.0.load(Ordering::SeqCst)
    }

    /// Changes it.
    pub fn set(self, value: u32) {
        self.0.store(value, Ordering::SeqCst);
    }

    /// Its address for the host.
    pub fn host(self) -> *mut c_void {
        self.0.as_ptr().cast()
    }

    /// Its address for the device.
    pub fn device(self) -> CUdeviceptr {
        self.host() as _
    }
}

/// A kernel that keeps its stream busy until this is dropped.
#[must_use]
pub struct Hold(Word);

impl Drop for Hold {
    fn drop(&mut self) {
        self.0.set(1);
    }
}

/// Device 0's primary context, current on this thread.
pub struct Gpu {
    /// The context.
    pub context: CUcontext,
    /// cufault's kernels, all loaded.
    pub module: CUmodule,
    words: Cell<&'static [AtomicU32]>,
}

impl Gpu {
    /// Starts the driver.
    pub fn open() -> Self {
        ok!(cuInit(0));
        let context = get!(cuDevicePrimaryCtxRetain(_, 0));
        ok!(cuCtxSetCurrent(context));
        let words = pinned(WORDS);
        // SAFETY: the memory is never freed, and from now on used only as atomics.
        let words = unsafe { &*(std::ptr::from_mut(words) as *const [AtomicU32]) };
        let gpu = Self { context, module: load_module(), words: words.into() };
        // A kernel's first launch may wait for the whole context.
        gpu.launch(kernels::SLEEP, LEGACY, &[0]);
        gpu.launch(kernels::LATCH, LEGACY, &[gpu.word().device(), 0]);
        gpu.launch(kernels::FILL, LEGACY, &[0; 3]);
        gpu.launch(kernels::ADD, LEGACY, &[0; 4]);
        ok!(cuCtxSynchronize());
        gpu
    }

    /// A new word, which is zero.
    pub fn word(&self) -> Word {
        let (first, rest) = self.words.get().split_first().expect("a word is left");
        self.words.set(rest);
        Word(first)
    }

    /// One of the kernels.
    pub fn function(&self, name: &CStr) -> CUfunction {
        get!(cuModuleGetFunction(_, self.module, name.as_ptr()))
    }

    /// Launches one of the kernels.
    #[track_caller]
    pub fn launch(&self, name: &CStr, stream: CUstream, arguments: &[u64]) {
        assert_eq!(launch(self.function(name), stream, arguments), 0, "launching {name:?}");
    }

    /// Queues a kernel that stores `value` in `word`.
    #[track_caller]
    pub fn store(&self, stream: CUstream, word: Word, value: u32) {
        self.launch(kernels::FILL, stream, &[word.device(), value.into(), 1]);
    }

    /// Keeps `stream` busy.
    pub fn hold(&self, stream: CUstream) -> Hold {
        self.hold_for(stream, LONGEST_HOLD)
    }

    fn hold_for(&self, stream: CUstream, limit: Duration) -> Hold {
        let flag = self.word();
        self.launch(kernels::LATCH, stream, &[flag.device(), limit.as_nanos() as u64]);
        Hold(flag)
    }

    /// Checks that `call` succeeds only after a kernel that runs on `stream` has ended.
    #[track_caller]
    pub fn waits(&self, stream: CUstream, call: impl FnOnce() -> CUresult) {
        self.beside(stream, SHORT_HOLD, call, CUDA_SUCCESS);
    }

    /// Checks that `call` succeeds while a kernel still runs on `stream`.
    #[track_caller]
    pub fn returns(&self, stream: CUstream, call: impl FnOnce() -> CUresult) {
        self.beside(stream, LONGEST_HOLD, call, CUDA_ERROR_NOT_READY);
    }

    #[track_caller]
    fn beside(
        &self,
        on: CUstream,
        time: Duration,
        call: impl FnOnce() -> CUresult,
        then: CUresult,
    ) {
        let (ended, hold) = (event(), self.hold_for(on, time));
        ok!(cuEventRecord(ended, on));
        let (code, kernel) = (call(), cu!(cuEventQuery(ended)));
        drop(hold);
        if (code, kernel) != (CUDA_SUCCESS, then) {
            mismatch(format_args!(
                "the call gave {code}; then the kernel's event {kernel}, not {then}"
            ));
        }
        ok!(cuCtxSynchronize());
    }
}

/// Loads cufault's kernels as a module.
pub fn load_module() -> CUmodule {
    get!(cuModuleLoadData(_, kernels::PTX.as_ptr().cast()))
}

/// Loads cufault's kernels as a library.
pub fn load_library() -> CUlibrary {
    let (ptx, none) = (kernels::PTX.as_ptr().cast(), null_mut());
    get!(cuLibraryLoadData(_, ptx, none, null_mut(), 0, none, null_mut(), 0))
}

/// The list that a launch takes. A 32-bit parameter is read from the low half of its argument.
pub fn pointers(arguments: &[u64]) -> Vec<*mut c_void> {
    arguments.iter().map(|argument| std::ptr::from_ref(argument) as _).collect()
}

/// Launches a kernel on one warp.
pub fn launch(function: CUfunction, stream: CUstream, arguments: &[u64]) -> CUresult {
    let mut list = pointers(arguments);
    let list = if list.is_empty() { null_mut() } else { list.as_mut_ptr() };
    cu!(cuLaunchKernel(function, 1, 1, 1, 32, 1, 1, 0, stream, list, null_mut()))
}

/// A new stream that the legacy stream does not wait for.
pub fn stream() -> CUstream {
    get!(cuStreamCreate(_, CU_STREAM_NON_BLOCKING))
}

/// A new event, with timing.
pub fn event() -> CUevent {
    get!(cuEventCreate(_, CU_EVENT_DEFAULT))
}

/// New pinned words, all zero.
pub fn pinned(count: usize) -> &'static mut [u32] {
    let words = get!(cuMemHostAlloc(_, 4 * count, CU_MEMHOSTALLOC_DEVICEMAP)).cast::<u32>();
    // SAFETY: the driver has just allocated that many, and they are initialised first.
    unsafe {
        words.write_bytes(0, count);
        std::slice::from_raw_parts_mut(words, count)
    }
}

/// New device memory that holds `words`.
pub fn upload(words: &[u32]) -> CUdeviceptr {
    let address = get!(cuMemAlloc_v2(_, size_of_val(words)));
    ok!(cuMemcpyHtoD_v2(address, words.as_ptr().cast(), size_of_val(words)));
    ok!(cuStreamSynchronize(LEGACY));
    address
}

/// The words at `address`, once the context is idle.
pub fn download<const COUNT: usize>(address: CUdeviceptr) -> [u32; COUNT] {
    let mut words = [0; COUNT];
    ok!(cuCtxSynchronize());
    ok!(cuMemcpyDtoH_v2(words.as_mut_ptr().cast(), address, 4 * COUNT));
    words
}

/// Device 0, as a place for memory.
pub fn on_device() -> CUmemLocation {
    CUmemLocation { type_: CU_MEM_LOCATION_TYPE_DEVICE, ..zeroed() }
}

/// Device 0's right to read and write.
pub fn read_write() -> CUmemAccessDesc {
    CUmemAccessDesc { location: on_device(), flags: CU_MEM_ACCESS_FLAGS_PROT_READWRITE }
}

/// Describes physical device memory that can be exported as `handles`.
pub fn physical(handles: CUmemAllocationHandleType) -> CUmemAllocationProp {
    let (type_, location) = (CU_MEM_ALLOCATION_TYPE_PINNED, on_device());
    CUmemAllocationProp { type_, location, requestedHandleTypes: handles, ..zeroed() }
}

/// Maps one granule at a new address, for the device to read and write.
pub fn map(handle: CUmemGenericAllocationHandle) -> CUdeviceptr {
    let address = get!(cuMemAddressReserve(_, GRANULE, 0, 0, 0));
    ok!(cuMemMap(address, GRANULE, 0, handle, 0));
    ok!(cuMemSetAccess(address, GRANULE, &read_write(), 1));
    address
}

/// Describes a pool of device memory that can be exported as `handles`.
pub fn pool_properties(handles: CUmemAllocationHandleType) -> CUmemPoolProps {
    let (kind, location) = (CU_MEM_ALLOCATION_TYPE_PINNED, on_device());
    CUmemPoolProps { allocType: kind, location, handleTypes: handles, ..zeroed() }
}

/// A host function that adds one to the [`Word`] whose address it gets.
///
/// # Safety
/// `word` must come from [`Word::host`].
pub unsafe extern "C" fn increment(word: *mut c_void) {
    // SAFETY: the caller's promise.
    unsafe { AtomicU32::from_ptr(word.cast()) }.fetch_add(1, Ordering::SeqCst);
}

/// A host function that sets its [`Word`] to 1, and waits until it is 2.
///
/// # Safety
/// `word` must come from [`Word::host`].
pub unsafe extern "C" fn block(word: *mut c_void) {
    // SAFETY: the caller's promise.
    let word = Word(unsafe { AtomicU32::from_ptr(word.cast()) });
    word.0.fetch_max(1, Ordering::SeqCst);
    crate::eventually(|| word.get() == 2);
}
