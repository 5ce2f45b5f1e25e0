//! The GPU, which one test at a time has to itself.

use std::ptr::null_mut;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use cudarc::driver::{CudaContext, sys};

use crate::kernel::Kernels;

/// Frees and captures reach across a whole context, so tests on parallel threads take turns.
/// The context outlives them: making one takes 100 ms on a real GPU.
static PRIMARY: Mutex<Option<Arc<Context>>> = Mutex::new(None);

/// Device 0, with its primary context current on this thread.
pub struct Device {
    context: Arc<Context>,
    warnings: Mutex<Vec<String>>,
    _turn: MutexGuard<'static, Option<Arc<Context>>>,
}

impl Device {
    /// Waits until no other test uses the device.
    pub fn open() -> Result<Self> {
        let mut turn = PRIMARY.lock().unwrap_or_else(PoisonError::into_inner);
        let context = match &*turn {
            Some(context) => context.clone(),
            None => {
                ensure!(
                    // SAFETY: the driver's initialisers ask nothing of the process.
                    unsafe { sys::is_culib_present() },
                    "no CUDA driver: run under `cufault run --driver sim --`"
                );
                turn.insert(Arc::new(Context::prepare(CudaContext::new(0)?)?)).clone()
            }
        };
        context.bind()?;
        Ok(Self { context, warnings: Mutex::default(), _turn: turn })
    }

    /// Makes another context on this device, and leaves it current.
    pub fn second_context(&self) -> Result<Context> {
        Context::prepare(CudaContext::new_non_primary(0, 0)?)
    }

    /// The warnings that the library has given since the last call. Nothing else shows them.
    pub fn take_warnings(&self) -> Vec<String> {
        std::mem::take(&mut self.warnings.lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub(crate) fn warn(&self, warning: String) {
        self.warnings.lock().unwrap_or_else(PoisonError::into_inner).push(warning);
    }
}

impl std::ops::Deref for Device {
    type Target = Context;

    fn deref(&self) -> &Context {
        &self.context
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        // The next test starts on an idle device. If this fails, its first call will say so.
        let _ = self.context.synchronize();
    }
}

/// A context, with the kernels loaded.
pub struct Context {
    pub(crate) kernels: Kernels,
    cuda: Arc<CudaContext>,
}

impl Context {
    fn prepare(cuda: Arc<CudaContext>) -> Result<Self> {
        let context = Self { kernels: Kernels::load()?, cuda };
        context.kernels.warm_up(null_mut())?;
        context.synchronize()?;
        Ok(context)
    }

    /// Makes this context current on the calling thread.
    pub fn bind(&self) -> Result<()> {
        Ok(self.cuda.bind_to_thread()?)
    }

    /// Makes this context current, and waits for all of its work.
    pub fn synchronize(&self) -> Result<()> {
        Ok(self.cuda.synchronize()?)
    }

    pub(crate) fn raw(&self) -> sys::CUcontext {
        self.cuda.cu_ctx()
    }

    pub(crate) fn location(&self) -> sys::CUmemLocation {
        let type_ = sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE;
        sys::CUmemLocation { type_, id: self.cuda.cu_device() }
    }

    pub(crate) fn read_write(&self) -> sys::CUmemAccessDesc {
        let flags = sys::CUmemAccess_flags::CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
        sys::CUmemAccessDesc { location: self.location(), flags }
    }
}

/// Stands for the 100 ms of unrelated host work that hide a race in a real program.
///
/// It ends as soon as `won` holds, so `won` must look at memory and never ask the driver. It
/// takes ten naps at least, so a pause of the whole process still leaves the other side its turn.
pub fn host_work(won: impl Fn() -> bool) {
    let started = Instant::now();
    for naps in 0.. {
        if won() || naps >= 10 && started.elapsed() >= Duration::from_millis(100) {
            return;
        }
        std::thread::sleep(Duration::from_millis(4));
    }
}

/// Lets this thread make calls that would otherwise break another thread's capture.
pub fn relax_capture_mode() -> Result<()> {
    let mut mode = sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
    // SAFETY: `mode` is valid to read and write.
    unsafe { call!(cuThreadExchangeStreamCaptureMode(&mut mode)) }
}
