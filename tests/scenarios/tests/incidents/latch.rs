//! While a latch holds a stream, nothing may wait for the whole context.

use std::time::Instant;

use cufault_scenarios::{Device, Event, Latch, PoolBuffer, Result};

use crate::WORDS;

#[test]
fn window_old() -> Result<()> {
    let device = Device::open()?;
    let (stream, elsewhere) = (device.stream()?, device.stream()?);
    let garbage = PoolBuffer::new(&elsewhere, WORDS)?;
    let (start, end, latch) = (Event::timed()?, Event::timed()?, Latch::new()?);
    stream.record(&start)?;

    latch.hold(&stream)?;
    stream.record(&end)?;
    // A finalizer runs whenever the collector likes, and that may be here.
    drop(garbage);
    assert!(end.since(&start).is_err(), "no error was raised");

    latch.release();
    end.synchronize()?;
    end.since(&start).map(drop)
}

#[test]
fn window_new() -> Result<()> {
    let device = Device::open()?;
    let (stream, elsewhere) = (device.stream()?, device.stream()?);
    let garbage = PoolBuffer::new(&elsewhere, WORDS)?;
    let (start, end, latch) = (Event::timed()?, Event::timed()?, Latch::new()?);
    stream.record(&start)?;
    drop(garbage);

    let opened = Instant::now();
    latch.hold(&stream)?;
    stream.record(&end)?;
    let early = end.since(&start);
    let window = opened.elapsed();
    // Released before any assertion, and by the latch's own drop after an early return.
    latch.release();

    assert!(
        early.is_err() || window < Latch::TIMEOUT / 2,
        "a call blocked for {window:.1?}, until the latch timed out"
    );
    assert!(early.is_err(), "a pending event has an elapsed time");
    end.synchronize()?;
    end.since(&start).map(drop)
}
