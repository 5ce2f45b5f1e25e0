//! A kernel that holds a stream until the host lets go.

use std::time::Duration;

use anyhow::Result;

use crate::{Memory, Pinned, Stream};

/// Holds streams on the device. Dropping it releases them.
pub struct Latch {
    released: Pinned,
}

impl Latch {
    /// After this long a held stream goes on by itself, so that no mistake hangs the GPU.
    pub const TIMEOUT: Duration = Duration::from_secs(1);

    /// A latch that holds nothing yet.
    pub fn new() -> Result<Self> {
        Ok(Self { released: Pinned::filled(1, 0)? })
    }

    /// Queues the kernel: later work on `stream` waits for the release.
    pub fn hold(&self, stream: &Stream) -> Result<()> {
        stream.kernels.latch(self.released.span(), Self::TIMEOUT).launch(stream.raw)
    }

    /// Lets every held stream go on.
    pub fn release(&self) {
        self.released.set(1);
    }
}

impl Drop for Latch {
    fn drop(&mut self) {
        self.release();
    }
}
