//! Host memory that the device reads and writes while the host goes on.

use std::ffi::c_void;
use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::Result;
use cudarc::driver::sys;

use crate::{Memory, Span};

/// Pinned host memory. Dropping it waits for the whole context, inside the driver.
pub struct Pinned(Span);

impl Pinned {
    /// Allocates `words` that each hold `value`.
    pub fn filled(words: usize, value: u32) -> Result<Self> {
        let mut host = std::ptr::null_mut();
        let flags = sys::CU_MEMHOSTALLOC_PORTABLE | sys::CU_MEMHOSTALLOC_DEVICEMAP;
        // SAFETY: the output is valid.
        unsafe { call!(cuMemHostAlloc(&mut host, words * size_of::<u32>(), flags)) }?;
        // With unified addressing, the device knows pinned memory by its host address.
        let pinned = Self(Span { address: host as u64, words });
        pinned.set(value);
        Ok(pinned)
    }

    /// Writes every word now, whatever the device is doing.
    pub fn set(&self, value: u32) {
        self.cells().iter().for_each(|cell| cell.store(value, Ordering::Release));
    }

    /// Reads every word now, whatever the device is doing.
    pub fn get(&self) -> Vec<u32> {
        self.cells().iter().map(|cell| cell.load(Ordering::Acquire)).collect()
    }

    pub(crate) fn host(&self) -> *mut c_void {
        self.0.address as *mut c_void
    }

    fn cells(&self) -> &[AtomicU32] {
        // SAFETY: the allocation is aligned, has that many words, and lasts as long as `self`.
        unsafe { std::slice::from_raw_parts(self.host().cast(), self.0.words) }
    }
}

impl Memory for Pinned {
    fn span(&self) -> Span {
        self.0
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        // SAFETY: the memory is ours, and not used again.
        unsafe { sys::cuMemFreeHost(self.host()) };
    }
}

/// Recycles pinned buffers, as every framework does because freeing one is slow. It takes its
/// caller's word that the device is done with a buffer.
#[derive(Default)]
pub struct PinnedCache(Vec<Pinned>);

impl PinnedCache {
    /// A buffer of `words` that each hold `value`: a recycled one, if one fits.
    pub fn take(&mut self, words: usize, value: u32) -> Result<Pinned> {
        let Some(index) = self.0.iter().position(|idle| idle.0.words == words) else {
            return Pinned::filled(words, value);
        };
        let recycled = self.0.swap_remove(index);
        recycled.set(value);
        Ok(recycled)
    }

    /// Keeps `buffer` for the next taker.
    pub fn give_back(&mut self, buffer: Pinned) {
        self.0.push(buffer);
    }
}
