//! The host twins of the kernels in `cufault_kernels`.

use std::ffi::CStr;
use std::time::Duration;

use cufault_api::cuda::*;

use crate::call::{Status, explain};
use crate::memory::transfer::{Layout, Shape, Source, Transfer};
use crate::schedule::Step;
use crate::value::Word;

/// A kernel's arguments, each widened to 64 bits.
pub type Arguments = [u64; 4];

pub struct Twin {
    name: &'static CStr,
    /// Each parameter's offset and size in the kernel's parameter buffer.
    pub params: &'static [(usize, usize)],
    pub step: fn(Arguments) -> Step,
}

static TWINS: [Twin; 6] = [
    Twin {
        name: cufault_kernels::SLEEP,
        params: &[(0, 8)],
        step: |[time, ..]| Step::Sleep(Duration::from_nanos(time)),
    },
    Twin {
        name: cufault_kernels::LATCH,
        params: &[(0, 8), (8, 8)],
        step: |[address, timeout, ..]| {
            Step::Latch(Word { address, size: 4 }, Duration::from_nanos(timeout))
        },
    },
    Twin {
        name: cufault_kernels::FILL,
        params: &[(0, 8), (8, 4), (16, 8)],
        step: |[target, value, count, _]| {
            store(target, Source::Pattern((value as u32).to_ne_bytes()), count, target)
        },
    },
    Twin {
        name: cufault_kernels::ADD,
        params: &[(0, 8), (8, 8), (16, 8), (24, 8)],
        step: |[target, a, b, count]| {
            store(target, Source::Sum(Layout::line(a), Layout::line(b)), count, target | a | b)
        },
    },
    Twin {
        name: cufault_kernels::TRAP,
        params: &[],
        step: |_| Step::Fault(CUDA_ERROR_LAUNCH_FAILED),
    },
    Twin {
        name: cufault_kernels::FAIL_ASSERT,
        params: &[],
        step: |_| Step::Fault(CUDA_ERROR_ASSERT),
    },
];

/// Stores `count` words. `address_bits` is the union of all the addresses involved.
fn store(target: u64, source: Source, count: u64, address_bits: u64) -> Step {
    if count > 0 && !address_bits.is_multiple_of(4) {
        return Step::Fault(CUDA_ERROR_MISALIGNED_ADDRESS);
    }
    let shape = Shape::line(count.saturating_mul(4));
    Step::Transfer(Box::new(Transfer::new(Layout::line(target), source, shape)))
}

impl Twin {
    pub fn named(name: &CStr) -> Option<&'static Self> {
        TWINS.iter().find(|twin| twin.name == name)
    }

    /// The twin to launch. Any other kernel is refused, and never silently skipped.
    pub fn to_launch(name: &CStr) -> Status<&'static Self> {
        Self::named(name).ok_or_else(|| {
            explain(format_args!("cannot run kernel {name:?}: only cufault's own are simulated"));
            CUDA_ERROR_NOT_SUPPORTED
        })
    }
}
