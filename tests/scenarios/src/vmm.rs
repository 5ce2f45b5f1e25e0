//! A growable buffer, on the driver's virtual memory calls.

use anyhow::{Result, ensure};
use cudarc::driver::sys;

use crate::{Device, Memory, Span, Stream};

/// The address range that a buffer can grow into.
const RESERVED_BYTES: usize = 64 << 20;

/// Device memory that grows in place.
///
/// Unmapping does not wait for device work, so closing the buffer waits for its stream.
pub struct VmmBuffer<'a> {
    device: &'a Device,
    stream: &'a Stream,
    span: Span,
    /// The size of each mapping, in address order. An empty buffer has no address range at all.
    mappings: Vec<usize>,
}

impl<'a> VmmBuffer<'a> {
    /// A buffer of `words`, which may be none, for use on `stream`.
    pub fn new(device: &'a Device, stream: &'a Stream, words: usize) -> Result<Self> {
        let span = Span { address: 0, words: 0 };
        Self { device, stream, span, mappings: Vec::new() }.grow(words)
    }

    /// The buffer with room for `words`. It keeps its contents and its stream.
    pub fn grow(mut self, words: usize) -> Result<Self> {
        let mapped: usize = self.mappings.iter().sum();
        let needed = words * size_of::<u32>();
        ensure!(needed <= RESERVED_BYTES, "a buffer cannot grow past {RESERVED_BYTES} bytes");
        if needed > mapped {
            self.map(mapped, needed - mapped)?;
        }
        self.span.words = self.span.words.max(words);
        Ok(self)
    }

    fn map(&mut self, offset: usize, bytes: usize) -> Result<()> {
        // SAFETY: zero is a valid value of every field.
        let mut kind: sys::CUmemAllocationProp = unsafe { std::mem::zeroed() };
        kind.type_ = sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED;
        kind.location = self.device.location();
        let minimum = sys::CUmemAllocationGranularity_flags::CU_MEM_ALLOC_GRANULARITY_MINIMUM;
        let (mut granularity, mut handle) = (0, 0);
        // SAFETY: the outputs are valid, and the range mapped is the next one of our reservation.
        unsafe {
            call!(cuMemGetAllocationGranularity(&mut granularity, &kind, minimum))?;
            if self.span.address == 0 {
                call!(cuMemAddressReserve(&mut self.span.address, RESERVED_BYTES, 0, 0, 0))?;
            }
            let address = self.span.address + offset as u64;
            let bytes = bytes.next_multiple_of(granularity);
            call!(cuMemCreate(&mut handle, bytes, &kind, 0))?;
            let mapped = call!(cuMemMap(address, bytes, 0, handle, 0));
            // From here on the mapping keeps the memory alive.
            call!(cuMemRelease(handle)).and(mapped)?;
            self.mappings.push(bytes);
            call!(cuMemSetAccess(address, bytes, &self.device.read_write(), 1))
        }
    }

    /// Waits for the stream, then unmaps. If the wait fails, it warns and unmaps all the same.
    pub fn close(self) {}
}

impl Memory for VmmBuffer<'_> {
    fn span(&self) -> Span {
        self.span
    }
}

impl Drop for VmmBuffer<'_> {
    fn drop(&mut self) {
        if self.span.address == 0 {
            return;
        }
        if let Err(error) = self.stream.synchronize() {
            self.device.warn(format!("unmapping a buffer whose stream did not sync: {error:#}"));
        }
        let mut address = self.span.address;
        for &bytes in &self.mappings {
            // SAFETY: `map` mapped exactly this range.
            unsafe { sys::cuMemUnmap(address, bytes) };
            address += bytes as u64;
        }
        // SAFETY: the reservation is ours, and nothing is mapped in it now.
        unsafe { sys::cuMemAddressFree(self.span.address, RESERVED_BYTES) };
    }
}
