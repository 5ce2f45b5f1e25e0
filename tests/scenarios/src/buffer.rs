//! Device memory, counted in 32-bit words.

use anyhow::{Result, ensure};
use cudarc::driver::sys;

use crate::Stream;

/// Where some words lie, as the device sees it. It does not keep them allocated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub(crate) address: sys::CUdeviceptr,
    pub(crate) words: usize,
}

impl Span {
    pub(crate) fn bytes(self) -> usize {
        self.words * size_of::<u32>()
    }
}

/// Memory that device work can use.
pub trait Memory {
    /// All of it.
    fn span(&self) -> Span;

    /// One word of it.
    fn word(&self, index: usize) -> Span {
        let all = self.span();
        assert!(index < all.words, "word {index} lies outside {all:?}");
        Span { address: all.address + (index * size_of::<u32>()) as u64, words: 1 }
    }

    /// Copies it to the host on the legacy stream, which waits for no non-blocking stream.
    fn read(&self) -> Result<Vec<u32>> {
        let from = self.span();
        let mut words = vec![0; from.words];
        // SAFETY: `words` has the span's size, and the copy is over when the call returns.
        unsafe { call!(cuMemcpyDtoH_v2(words.as_mut_ptr().cast(), from.address, from.bytes())) }?;
        Ok(words)
    }

    /// Copies device memory over it on the legacy stream. The call has no `Async` in its name, but
    /// does not wait.
    fn copy_from(&self, from: &impl Memory) -> Result<()> {
        let (to, from) = (self.span(), from.span());
        ensure!(to.words == from.words, "a copy needs buffers of one size");
        // SAFETY: both are mapped, and have that size.
        unsafe { call!(cuMemcpyDtoD_v2(to.address, from.address, to.bytes())) }
    }
}

impl Memory for Span {
    fn span(&self) -> Span {
        *self
    }
}

/// Plain device memory. Dropping it waits for the whole context, inside the driver.
pub struct Buffer(Span);

impl Buffer {
    /// Allocates `words`, and returns once each of them holds `value`.
    pub fn filled(words: usize, value: u32) -> Result<Self> {
        let mut span = Span { address: 0, words };
        // SAFETY: the output is valid.
        unsafe { call!(cuMemAlloc_v2(&mut span.address, span.bytes())) }?;
        let buffer = Self(span);
        // SAFETY: the span was just allocated.
        unsafe { call!(cuMemsetD32Async(span.address, value, words, std::ptr::null_mut())) }?;
        // SAFETY: it takes no arguments.
        unsafe { call!(cuCtxSynchronize()) }?;
        Ok(buffer)
    }
}

impl Memory for Buffer {
    fn span(&self) -> Span {
        self.0
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: the memory is ours, and not used again.
        unsafe { sys::cuMemFree_v2(self.0.address) };
    }
}

/// Device memory that is allocated and freed in the order of a stream. Dropping it does not wait.
pub struct PoolBuffer<'a> {
    pub(crate) span: Span,
    pub(crate) stream: &'a Stream,
}

impl<'a> PoolBuffer<'a> {
    /// Allocates `words` from the device's own pool.
    pub fn new(stream: &'a Stream, words: usize) -> Result<Self> {
        let mut span = Span { address: 0, words };
        // SAFETY: the stream is live, and the output is valid.
        unsafe { call!(cuMemAllocAsync(&mut span.address, span.bytes(), stream.raw)) }?;
        Ok(Self { span, stream })
    }

    /// Frees the buffer, and returns once its stream is done with it.
    pub fn close(self) -> Result<()> {
        let stream = self.stream;
        drop(self);
        stream.synchronize()
    }
}

impl Memory for PoolBuffer<'_> {
    fn span(&self) -> Span {
        self.span
    }
}

impl Drop for PoolBuffer<'_> {
    fn drop(&mut self) {
        // SAFETY: the memory is ours and not used again, and the stream is live.
        unsafe { sys::cuMemFreeAsync(self.span.address, self.stream.raw) };
    }
}
