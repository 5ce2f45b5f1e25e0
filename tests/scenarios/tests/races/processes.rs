//! Races between a process that exports memory and one that imports it.

use cufault_scenarios::{Buffer, Device, Event, Peer, Result, Role, SharedPool};

use crate::Twin::{self, Buggy, Fixed};
use crate::{FRESH, Luck, STALE, WORDS};

twins!(consumer_without_event, closed_before_export, early_read_in_a_child);

/// Another process gets a buffer without the event that says when it is written.
fn consumer_without_event(twin: Twin) -> Result<()> {
    let device = Device::open()?;
    let (stream, luck, written) = (device.stream()?, Luck::new()?, Event::shared()?);
    let buffer = Buffer::filled(WORDS, STALE)?;
    let exported = buffer.export()?;
    let seen = Peer::spawn(Role::Reader)?.patient().supervise(|reader| {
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

/// A child hands a buffer to its sender thread, and closes it without waiting for the export.
fn closed_before_export(twin: Twin) -> Result<()> {
    let device = Device::open()?;
    let (stream, pool) = (device.stream()?, SharedPool::new(&device)?);
    let buffer = pool.allocate(&stream, WORDS)?;
    stream.synchronize()?;
    let role = if twin == Buggy { Role::HastyRelay } else { Role::Relay };
    Peer::spawn(role)?.patient().supervise(|relay| {
        relay.send(&pool.export()?)?;
        relay.send(&buffer.export()?)?;
        relay.receive()
    })?;
    buffer.close()
}

/// The race is all within a child, and the parent only sees its answer.
fn early_read_in_a_child(twin: Twin) -> Result<()> {
    let device = Device::open()?;
    let buffer = Buffer::filled(WORDS, FRESH)?;
    device.synchronize()?;
    let role = if twin == Buggy { Role::HastyReader } else { Role::Reader };
    let seen = Peer::spawn(role)?.patient().supervise(|reader| {
        reader.send(&buffer.export()?)?;
        reader.answer()
    })?;
    assert_eq!(seen, [FRESH; WORDS], "the child answered before its download had landed");
    Ok(())
}
