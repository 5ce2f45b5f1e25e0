//! Host functions run when their stream gets there, and no sooner.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use cufault_scenarios::{Device, Pinned, Result};

use crate::Twin::{self, Buggy, Fixed};
use crate::{FRESH, Luck, STALE, WORDS, until};

twins!(read_early, input_overwritten, assumed_in_order, signal_on_another_stream);

/// The host reads what a callback computes before the callback has run.
fn read_early(twin: Twin) -> Result<()> {
    let device = Device::open()?;
    let (stream, luck) = (device.stream()?, Luck::new()?);
    let result = Arc::new(AtomicU32::new(STALE));
    let shared = result.clone();
    stream.call(Arc::new(move || shared.store(FRESH, SeqCst)))?;
    match twin {
        Buggy => luck.outlast(&stream)?,
        Fixed => stream.synchronize()?,
    }
    assert_eq!(result.load(SeqCst), FRESH, "the host read before the callback had run");
    Ok(())
}

/// The host reuses a callback's argument before the callback has read it.
fn input_overwritten(twin: Twin) -> Result<()> {
    let device = Device::open()?;
    let (stream, luck) = (device.stream()?, Luck::new()?);
    let cells = Arc::new((AtomicU32::new(FRESH), AtomicU32::new(STALE)));
    let shared = cells.clone();
    stream.call(Arc::new(move || shared.1.store(shared.0.load(SeqCst), SeqCst)))?;
    match twin {
        Buggy => luck.outlast(&stream)?,
        Fixed => stream.synchronize()?,
    }
    cells.0.store(FRESH + 1, SeqCst);
    stream.synchronize()?;
    assert_eq!(cells.1.load(SeqCst), FRESH, "the callback read the next argument");
    Ok(())
}

/// Callbacks on two streams are taken to run in the order in which they were queued.
fn assumed_in_order(twin: Twin) -> Result<()> {
    let device = Device::open()?;
    let (first, second, luck) = (device.stream()?, device.stream()?, Luck::new()?);
    let log = Arc::new(Mutex::new(Vec::new()));
    let note = |word| {
        let log = log.clone();
        Arc::new(move || log.lock().unwrap().push(word))
    };
    first.call(note("opened"))?;
    match twin {
        Buggy => luck.outlast(&first)?,
        Fixed => second.wait_for(&first)?,
    }
    second.call(note("closed"))?;
    device.synchronize()?;
    assert_eq!(*log.lock().unwrap(), ["opened", "closed"]);
    Ok(())
}

/// The host waits for a callback's signal, but the callback is not behind the work.
fn signal_on_another_stream(twin: Twin) -> Result<()> {
    let device = Device::open()?;
    let (working, signalling, luck) = (device.stream()?, device.stream()?, Luck::new()?);
    let (output, signal) = (Pinned::filled(WORDS, STALE)?, Arc::new(AtomicU32::new(0)));
    working.fill(&output, FRESH)?;
    match twin {
        Buggy => luck.outlast(&working)?,
        Fixed => signalling.wait_for(&working)?,
    }
    let shared = signal.clone();
    signalling.call(Arc::new(move || shared.store(1, SeqCst)))?;
    until(|| signal.load(SeqCst) == 1);
    assert_eq!(output.get(), [FRESH; WORDS], "the signal came before the work");
    Ok(())
}
