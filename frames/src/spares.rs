//! Mutable caches for code that may never wait for a lock.

#![allow(unsafe_code)]

use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering};

/// Up to `N` idle values, each lent to one thread at a time.
///
/// A thread that finds none starts a new one. So a borrower that was interrupted by a signal, or
/// did not survive a `fork`, costs the others a cold cache and never blocks them. Unlike
/// thread-local storage, this also works in destructors at exit.
pub(crate) struct Spares<T, const N: usize>([AtomicPtr<T>; N]);

impl<T: Default + Send, const N: usize> Spares<T, N> {
    pub(crate) const fn new() -> Self {
        Self([const { AtomicPtr::new(ptr::null_mut()) }; N])
    }

    pub(crate) fn with<R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        let mut value = self.take().unwrap_or_default();
        let result = work(&mut value);
        self.put(value);
        result
    }

    fn take(&self) -> Option<Box<T>> {
        let mut taken = self.0.iter().map(|slot| slot.swap(ptr::null_mut(), Ordering::Acquire));
        // SAFETY: slots hold only pointers from `Box::into_raw`, and the swap made this one ours.
        taken.find(|value| !value.is_null()).map(|value| unsafe { Box::from_raw(value) })
    }

    fn put(&self, value: Box<T>) {
        let value = Box::into_raw(value);
        let stored = self.0.iter().any(|slot| {
            slot.compare_exchange(ptr::null_mut(), value, Ordering::Release, Ordering::Relaxed)
                .is_ok()
        });
        if !stored {
            // SAFETY: no slot took the pointer, so it is still ours.
            drop(unsafe { Box::from_raw(value) });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_kept_and_a_second_borrower_gets_a_new_one() {
        static SPARES: Spares<u32, 1> = Spares::new();
        SPARES.with(|value| *value = 7);
        SPARES.with(|outer| assert_eq!((*outer, SPARES.with(|inner| *inner)), (7, 0)));
    }
}
