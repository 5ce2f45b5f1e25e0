//! Objects by handle.

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicU64, Ordering};

use cufault_api::cuda::CUDA_ERROR_INVALID_HANDLE;

use crate::call::Status;

/// A number that this process has not used before.
pub fn fresh_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

/// A handle that looks like a heap pointer. None is used twice, so a stale one is always refused.
pub fn fresh_handle<H>() -> *mut H {
    std::ptr::without_provenance_mut(0x51_0000_0000 + 16 * fresh_id() as usize)
}

/// The live objects of one kind. An unknown handle is the error `MISSING`.
pub struct Table<H, T, const MISSING: u32 = CUDA_ERROR_INVALID_HANDLE>(BTreeMap<*mut H, T>);

impl<H, T, const MISSING: u32> Table<H, T, MISSING> {
    pub fn add(&mut self, object: T) -> *mut H {
        let handle = fresh_handle();
        self.0.insert(handle, object);
        handle
    }

    pub fn find(&self, handle: *mut H) -> Status<&T> {
        self.0.get(&handle).ok_or(MISSING)
    }

    pub fn edit(&mut self, handle: *mut H) -> Status<&mut T> {
        self.0.get_mut(&handle).ok_or(MISSING)
    }

    pub fn take(&mut self, handle: *mut H) -> Status<T> {
        self.0.remove(&handle).ok_or(MISSING)
    }
}

impl<H, T, const MISSING: u32> Default for Table<H, T, MISSING> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<H, T, const MISSING: u32> Deref for Table<H, T, MISSING> {
    type Target = BTreeMap<*mut H, T>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<H, T, const MISSING: u32> DerefMut for Table<H, T, MISSING> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}
