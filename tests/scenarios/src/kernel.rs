//! The kernels of `cufault-kernels`, and their arguments.

use std::ffi::{CStr, c_void};
use std::ptr::null_mut;
use std::time::Duration;

use anyhow::Result;
use cudarc::driver::sys;

use crate::Span;

/// The kernels, as one context has loaded them. They last as long as it does.
#[derive(Clone, Copy)]
pub(crate) struct Kernels {
    sleep: sys::CUfunction,
    latch: sys::CUfunction,
    fill: sys::CUfunction,
    add: sys::CUfunction,
}

// SAFETY: the driver's handles may be used from any thread.
unsafe impl Send for Kernels {}
// SAFETY: as above.
unsafe impl Sync for Kernels {}

impl Kernels {
    pub(crate) fn load() -> Result<Self> {
        let mut module = null_mut();
        // SAFETY: the PTX ends in NUL, and the output is valid.
        unsafe { call!(cuModuleLoadData(&mut module, cufault_kernels::PTX.as_ptr().cast())) }?;
        let find = |name: &CStr| -> Result<_> {
            let mut function = null_mut();
            // SAFETY: the module is loaded, and the output is valid.
            unsafe { call!(cuModuleGetFunction(&mut function, module, name.as_ptr())) }?;
            Ok(function)
        };
        Ok(Self {
            sleep: find(c"cufault_sleep")?,
            latch: find(c"cufault_latch")?,
            fill: find(c"cufault_fill")?,
            add: find(c"cufault_add")?,
        })
    }

    /// A kernel's first launch waits for the whole context, which would hide a race or sit out a
    /// latch. So each is launched once before any test starts.
    pub(crate) fn warm_up(&self, stream: sys::CUstream) -> Result<()> {
        let flag = crate::Pinned::filled(1, 1)?;
        let word = crate::Memory::span(&flag);
        self.sleep(Duration::ZERO).launch(stream)?;
        self.latch(word, Duration::ZERO).launch(stream)?;
        self.fill(word, 1).launch(stream)?;
        self.add(word, word, word).launch(stream)
    }

    pub(crate) fn sleep(&self, time: Duration) -> Launch {
        Launch { function: self.sleep, arguments: vec![time.as_nanos() as u64] }
    }

    pub(crate) fn latch(&self, flag: Span, timeout: Duration) -> Launch {
        Launch { function: self.latch, arguments: vec![flag.address, timeout.as_nanos() as u64] }
    }

    pub(crate) fn fill(&self, to: Span, value: u32) -> Launch {
        Launch { function: self.fill, arguments: vec![to.address, value.into(), to.words as u64] }
    }

    pub(crate) fn add(&self, to: Span, a: Span, b: Span) -> Launch {
        let words = to.words.min(a.words).min(b.words) as u64;
        Launch { function: self.add, arguments: vec![to.address, a.address, b.address, words] }
    }
}

/// A kernel and its arguments, to run on one thread.
pub(crate) struct Launch {
    pub(crate) function: sys::CUfunction,
    /// One slot each. CUDA's hosts are little-endian, so a narrower value starts its slot.
    arguments: Vec<u64>,
}

impl Launch {
    pub(crate) fn pointers(&mut self) -> Vec<*mut c_void> {
        self.arguments.iter_mut().map(|slot| std::ptr::from_mut(slot).cast()).collect()
    }

    pub(crate) fn launch(mut self, stream: sys::CUstream) -> Result<()> {
        let mut pointers = self.pointers();
        let arguments = pointers.as_mut_ptr();
        // SAFETY: `Kernels` gave the function the arguments of its signature.
        unsafe {
            call!(cuLaunchKernel(self.function, 1, 1, 1, 1, 1, 1, 0, stream, arguments, null_mut()))
        }
    }
}
