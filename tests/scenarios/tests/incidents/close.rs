//! Closing a buffer must wait for the work that may still use it.

use std::time::Duration;

use cufault_scenarios::{
    Buffer, Device, Event, PinnedCache, PoolBuffer, Result, Stream, VmmBuffer, host_work,
};

use crate::WORDS;

/// Queues 200 ms of work, and returns the event behind it.
fn keep_busy(stream: &Stream) -> Result<Event> {
    let done = Event::new()?;
    stream.sleep(Duration::from_millis(200))?;
    stream.record(&done)?;
    Ok(done)
}

#[test]
fn waits_for_its_stream() -> Result<()> {
    let device = Device::open()?;
    let stream = device.stream()?;
    let buffer = PoolBuffer::new(&stream, WORDS)?;
    let done = keep_busy(&stream)?;
    buffer.close()?;
    assert!(done.is_done()?, "close returned before its stream was done");
    Ok(())
}

/// Closes a buffer that began with `first_words`, and says whether its stream was done by then.
fn close_while_busy(device: &Device, first_words: usize) -> Result<bool> {
    let stream = device.stream()?;
    let buffer = VmmBuffer::new(device, &stream, first_words)?.grow(WORDS)?;
    let done = keep_busy(&stream)?;
    buffer.close();
    done.is_done()
}

fn check_old(first_words: usize) -> Result<()> {
    let device = Device::open()?;
    let done = close_while_busy(&device, first_words)?;
    assert!(done);
    Ok(())
}

fn check_new(first_words: usize) -> Result<()> {
    let device = Device::open()?;
    let done = close_while_busy(&device, first_words)?;
    let warnings = device.take_warnings();
    assert!(warnings.is_empty(), "close warned: {}", warnings.join("; "));
    assert!(done, "close returned before its stream was done");
    Ok(())
}

#[test]
fn vmm_old() -> Result<()> {
    check_old(WORDS)
}

#[test]
fn vmm_new() -> Result<()> {
    check_new(WORDS)
}

#[test]
fn vmm_grown_old() -> Result<()> {
    check_old(0)
}

#[test]
fn vmm_grown_new() -> Result<()> {
    check_new(0)
}

/// Lets go of a stream and its pinned buffer after `finish`, and looks at the buffer as its next
/// user would.
fn check_pinned(finish: impl FnOnce(&Stream) -> Result<()>) -> Result<()> {
    let device = Device::open()?;
    let mut cache = PinnedCache::default();
    let source = Buffer::filled(WORDS, 7)?;

    let stream = device.stream()?;
    let staging = cache.take(WORDS, 0)?;
    stream.download(&staging, &source)?;
    host_work(|| staging.get() == [7; WORDS]);
    finish(&stream)?;
    drop(stream);
    cache.give_back(staging);

    let recycled = cache.take(WORDS, 1)?;
    device.synchronize()?;
    assert_eq!(recycled.get(), [1; WORDS], "a late copy wrote into a recycled buffer");
    Ok(())
}

#[test]
fn pinned_old() -> Result<()> {
    check_pinned(|_| Ok(()))
}

#[test]
fn pinned_new() -> Result<()> {
    check_pinned(Stream::synchronize)
}
