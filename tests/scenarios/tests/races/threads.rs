//! Races between threads and between contexts.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use cufault_scenarios::{Buffer, Device, Event, Memory, Pinned, Result, host_work};

use crate::Twin::{self, Buggy, Fixed};
use crate::{FRESH, Luck, STALE, WORDS};

twins!(
    per_thread_streams,
    loader_thread,
    wrong_context_synced,
    event_used_before_its_record,
    contexts_unordered
);

/// Runs `work` on a thread of its own, and `then` on this one while that thread is still there.
fn beside(
    device: &Device,
    work: impl FnOnce() -> Result<()> + Send,
    then: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let (done, worked) = std::sync::mpsc::channel();
    let (dismiss, dismissed) = std::sync::mpsc::channel::<()>();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            let _ = done.send(device.bind().and_then(|()| work()));
            let _ = dismissed.recv();
        });
        let _until_return = dismiss;
        worked.recv()??;
        then()
    })
}

/// Two threads use the same handle, and it names another stream in each.
fn per_thread_streams(twin: Twin) -> Result<()> {
    let device = Device::open()?;
    let (stream, luck, written) = (device.per_thread_stream(), Luck::new()?, Event::new()?);
    let output = Pinned::filled(WORDS, STALE)?;
    let work = || {
        stream.fill(&output, FRESH)?;
        match twin {
            Buggy => luck.outlast(&stream),
            Fixed => stream.record(&written),
        }
    };
    beside(&device, work, || {
        stream.wait(&written)?;
        stream.synchronize()?;
        assert_eq!(output.get(), [FRESH; WORDS], "the host waited for its own thread's stream");
        Ok(())
    })
}

/// A loader thread announces a batch when its upload is queued, not when it has landed.
fn loader_thread(twin: Twin) -> Result<()> {
    let device = Device::open()?;
    let (loading, computing) = (device.stream()?, device.stream()?);
    let (batch, sum) = (Buffer::filled(WORDS, STALE)?, Buffer::filled(WORDS, 0)?);
    let (staging, luck) = (Pinned::filled(WORDS, FRESH)?, Luck::new()?);
    let load = || {
        loading.upload(&batch, &staging)?;
        match twin {
            Buggy => luck.outlast(&loading),
            Fixed => computing.wait_for(&loading),
        }
    };
    beside(&device, load, || {
        computing.add(&sum, &batch, &batch)?;
        computing.synchronize()?;
        assert_eq!(sum.read()?, [2 * FRESH; WORDS], "the kernel ran before the upload");
        Ok(())
    })
}

/// A context-wide wait covers the current context only.
fn wrong_context_synced(twin: Twin) -> Result<()> {
    let device = Device::open()?;
    let second = device.second_context()?;
    let (stream, luck, output) = (second.stream()?, Luck::new()?, Pinned::filled(WORDS, STALE)?);
    stream.fill(&output, FRESH)?;
    match twin {
        Buggy => luck.outlast(&stream).and_then(|()| device.synchronize())?,
        Fixed => second.synchronize()?,
    }
    let seen = output.get();
    second.synchronize()?;
    assert_eq!(seen, [FRESH; WORDS], "the host waited for another context");
    Ok(())
}

/// A thread waits for an event that another is about to record. No order of the device's work
/// shows that: the recording thread must be slow.
fn event_used_before_its_record(twin: Twin) -> Result<()> {
    let device = Device::open()?;
    let (stream, written) = (device.stream()?, Event::new()?);
    let (output, recorded) = (Pinned::filled(WORDS, STALE)?, AtomicBool::new(false));
    let seen = std::thread::scope(|scope| {
        let writer = scope.spawn(|| {
            device.bind()?;
            stream.fill(&output, FRESH)?;
            stream.record(&written).map(|()| recorded.store(true, SeqCst))
        });
        match twin {
            Buggy => host_work(|| recorded.load(SeqCst)),
            Fixed => writer.join().expect("the writer does not panic")?,
        }
        written.synchronize().map(|()| output.get())
    })?;
    assert_eq!(seen, [FRESH; WORDS], "the host waited for an event that was not recorded yet");
    Ok(())
}

/// Each context has a legacy stream of its own, and only an event orders the two.
fn contexts_unordered(twin: Twin) -> Result<()> {
    let device = Device::open()?;
    let (x, sum, luck) = (Pinned::filled(WORDS, STALE)?, Buffer::filled(WORDS, 0)?, Luck::new()?);
    let second = device.second_context()?;
    let (producer, written) = (second.legacy_stream(), Event::new()?);
    producer.fill(&x, FRESH)?;
    match twin {
        Buggy => luck.outlast(&producer)?,
        Fixed => producer.record(&written)?,
    }
    device.bind()?;
    let consumer = device.legacy_stream();
    consumer.wait(&written)?;
    consumer.add(&sum, &x, &x)?;
    let seen = sum.read()?;
    second.synchronize()?;
    assert_eq!(seen, [2 * FRESH; WORDS], "the reader ran before the other context's writer");
    Ok(())
}
