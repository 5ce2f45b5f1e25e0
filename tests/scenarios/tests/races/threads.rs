//! Races between threads, contexts and processes.

use cufault_scenarios::{Buffer, Device, Event, Memory, Peer, Pinned, Result, Role};

use crate::Twin::{self, Buggy, Fixed};
use crate::{FRESH, Luck, STALE, WORDS};

twins!(per_thread_streams, loader_thread, wrong_context_synced, ipc_consumer);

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

/// Another process gets a buffer without the event that says when it is written.
fn ipc_consumer(twin: Twin) -> Result<()> {
    let device = Device::open()?;
    let (stream, luck, written) = (device.stream()?, Luck::new()?, Event::shared()?);
    let buffer = Buffer::filled(WORDS, STALE)?;
    let exported = buffer.export()?;
    let seen = Peer::spawn(Role::Reader)?.supervise(|reader| {
        stream.fill(&buffer, FRESH)?;
        match twin {
            Buggy => luck.outlast(&stream)?,
            Fixed => stream.record(&written).and_then(|()| reader.send(&written.export()?))?,
        }
        reader.send(&exported)?;
        reader.answer()
    })?;
    assert_eq!(seen, [FRESH; WORDS], "the other process read before the kernel had run");
    Ok(())
}
