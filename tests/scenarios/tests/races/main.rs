//! Stream races, each as a `buggy` and a `fixed` twin. An idle device wins every one of them, so
//! all the twins pass. `cufault shake` must break each buggy one, and no fixed one.

use std::time::{Duration, Instant};

use cufault_scenarios::{Memory, Pinned, Result, Stream, host_work};

/// Makes the two tests of each race, from a function that takes the [`Twin`].
#[collapse_debuginfo(yes)]
macro_rules! twins {
    ($($race:ident),+ $(,)?) => {$(
        mod $race {
            #[test]
            fn buggy() -> cufault_scenarios::Result<()> {
                super::$race(crate::Twin::Buggy)
            }

            #[test]
            fn fixed() -> cufault_scenarios::Result<()> {
                super::$race(crate::Twin::Fixed)
            }
        }
    )+};
}

mod callbacks;
mod graphs;
mod host;
mod memory;
mod processes;
mod streams;
mod threads;

/// The length of the buffers, in words.
const WORDS: usize = 16;
/// What a buffer holds before the racing write.
const STALE: u32 = 1;
/// What the racing work writes.
const FRESH: u32 = 7;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Twin {
    Buggy,
    Fixed,
}

/// What lets a buggy twin pass: host work that happens to outlast the device's.
struct Luck(Pinned);

impl Luck {
    fn new() -> Result<Self> {
        Ok(Self(Pinned::filled(1, 0)?))
    }

    /// Does host work until `stream` has run what is queued on it, or for 100 ms. It learns that
    /// from memory, so the driver sees no wait.
    fn outlast(&self, stream: &Stream) -> Result<()> {
        let next = self.0.get()[0] + 1;
        stream.fill(&self.0.span(), next)?;
        host_work(|| self.0.get() == [next]);
        Ok(())
    }
}

/// Waits for the device by the host's own means.
fn until(condition: impl Fn() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < Duration::from_secs(60), "the device never got there");
        std::thread::sleep(Duration::from_millis(1));
    }
}
