//! One stream's work needs another's, and no edge says so.

use std::time::Duration;

use cufault_scenarios::{Buffer, Device, Event, Memory, Result, Stream};

use crate::Twin::{self, Buggy, Fixed};
use crate::{FRESH, Luck, STALE, WORDS};

twins!(
    side_stream_ignores_legacy,
    legacy_ignores_side_stream,
    missing_fork,
    missing_join,
    one_of_two_joins,
    wait_before_record,
    writes_in_either_order,
    input_overwritten_while_read,
    shared_workspace,
    plain_copy_trusted,
    double_buffer_overrun,
    blocking_streams_trusted,
    many_streams_in_between,
    long_queue_in_between,
    once_in_a_long_loop,
);

/// Writes on `producer`, calls `between`, reads on `consumer`, and checks what was read.
fn check_handover(
    device: &Device,
    producer: &Stream,
    consumer: &Stream,
    between: impl FnOnce(&Luck) -> Result<()>,
) -> Result<()> {
    let (x, sum, luck) = (Buffer::filled(WORDS, STALE)?, Buffer::filled(WORDS, 0)?, Luck::new()?);
    producer.fill(&x, FRESH)?;
    between(&luck)?;
    consumer.add(&sum, &x, &x)?;
    device.synchronize()?;
    assert_eq!(sum.read()?, [2 * FRESH; WORDS], "the reader ran before the writer");
    Ok(())
}

/// The edge from `producer` to `consumer` that only the fixed twin has.
fn edge(twin: Twin, producer: &Stream, consumer: &Stream, luck: &Luck) -> Result<()> {
    match twin {
        Buggy => luck.outlast(producer),
        Fixed => consumer.wait_for(producer),
    }
}

/// A side stream uses an input that the default stream is still writing.
fn side_stream_ignores_legacy(twin: Twin) -> Result<()> {
    let device = Device::open()?;
    let (legacy, side) = (device.legacy_stream(), device.stream()?);
    check_handover(&device, &legacy, &side, |luck| edge(twin, &legacy, &side, luck))
}

/// The legacy stream waits for blocking streams only.
fn legacy_ignores_side_stream(twin: Twin) -> Result<()> {
    let device = Device::open()?;
    let (legacy, side) = (device.legacy_stream(), device.stream()?);
    check_handover(&device, &side, &legacy, |luck| edge(twin, &side, &legacy, luck))
}

/// Work goes from a main stream to a side stream and back, with one edge each way.
fn check_round_trip(fork: Twin, join: Twin) -> Result<()> {
    let device = Device::open()?;
    let (main, side, luck) = (device.stream()?, device.stream()?, Luck::new()?);
    let (x, y) = (Buffer::filled(WORDS, STALE)?, Buffer::filled(WORDS, STALE)?);
    main.fill(&x, FRESH)?;
    edge(fork, &main, &side, &luck)?;
    side.add(&y, &x, &x)?;
    edge(join, &side, &main, &luck)?;
    main.add(&y, &y, &y)?;
    main.synchronize()?;
    assert_eq!(y.read()?, [4 * FRESH; WORDS], "a stage ran before the one that feeds it");
    Ok(())
}

/// The side stream starts without waiting for its input.
fn missing_fork(twin: Twin) -> Result<()> {
    check_round_trip(twin, Fixed)
}

/// The main stream goes on without waiting for the side stream's result.
fn missing_join(twin: Twin) -> Result<()> {
    check_round_trip(Fixed, twin)
}

/// A kernel needs two streams' results, and waits for the older one only.
fn one_of_two_joins(twin: Twin) -> Result<()> {
    let device = Device::open()?;
    let (left, right, main) = (device.stream()?, device.stream()?, device.stream()?);
    let (a, b, luck) = (Buffer::filled(WORDS, STALE)?, Buffer::filled(WORDS, STALE)?, Luck::new()?);
    left.fill(&a, FRESH)?;
    right.fill(&b, FRESH)?;
    main.wait_for(&left)?;
    edge(twin, &right, &main, &luck)?;
    main.add(&a, &a, &b)?;
    main.synchronize()?;
    assert_eq!(a.read()?, [2 * FRESH; WORDS], "the sum ran before one of its inputs");
    Ok(())
}

/// A wait binds to the record before it, so one that comes first waits for nothing.
fn wait_before_record(twin: Twin) -> Result<()> {
    let device = Device::open()?;
    let (producer, consumer, written) = (device.stream()?, device.stream()?, Event::new()?);
    check_handover(&device, &producer, &consumer, |luck| {
        consumer.wait(&written)?;
        producer.record(&written)?;
        match twin {
            Buggy => luck.outlast(&producer),
            Fixed => consumer.wait(&written),
        }
    })
}

/// One stream clears a buffer and another fills it.
fn writes_in_either_order(twin: Twin) -> Result<()> {
    let device = Device::open()?;
    let (clearer, filler, luck) = (device.stream()?, device.stream()?, Luck::new()?);
    let buffer = Buffer::filled(WORDS, STALE)?;
    clearer.memset(&buffer, 0)?;
    edge(twin, &clearer, &filler, &luck)?;
    filler.fill(&buffer, FRESH)?;
    // In the order of issue, as programs do it.
    clearer.synchronize()?;
    filler.synchronize()?;
    assert_eq!(buffer.read()?, [FRESH; WORDS], "the buffer was cleared after it was filled");
    Ok(())
}

/// A pipeline's reader waits for the writer, but the next write does not wait for the reader.
fn input_overwritten_while_read(twin: Twin) -> Result<()> {
    let device = Device::open()?;
    let (writer, reader, luck) = (device.stream()?, device.stream()?, Luck::new()?);
    let (input, sum) = (Buffer::filled(WORDS, STALE)?, Buffer::filled(WORDS, 0)?);
    writer.fill(&input, FRESH)?;
    reader.wait_for(&writer)?;
    reader.add(&sum, &input, &input)?;
    edge(twin, &reader, &writer, &luck)?;
    writer.fill(&input, FRESH + 1)?;
    device.synchronize()?;
    assert_eq!(sum.read()?, [2 * FRESH; WORDS], "the reader saw the next batch");
    Ok(())
}

/// Two streams each stage a value in the same workspace. Either may go first; it goes wrong only
/// if one gets in between the other's two steps.
fn shared_workspace(twin: Twin) -> Result<()> {
    let device = Device::open()?;
    let (left, right, luck) = (device.stream()?, device.stream()?, Luck::new()?);
    let workspace = Buffer::filled(WORDS, STALE)?;
    let (a, b) = (Buffer::filled(WORDS, 0)?, Buffer::filled(WORDS, 0)?);
    let double = |stream: &Stream, to: &Buffer, value| {
        stream.fill(&workspace, value)?;
        stream.add(to, &workspace, &workspace)
    };
    double(&left, &a, FRESH)?;
    edge(twin, &left, &right, &luck)?;
    double(&right, &b, FRESH + 1)?;
    device.synchronize()?;
    let sums = (a.read()?[0], b.read()?[0]);
    assert_eq!(sums, (2 * FRESH, 2 * FRESH + 2), "one stream read the other's workspace");
    Ok(())
}

/// A copy within the device returns before it is done, even without `Async` in its name.
fn plain_copy_trusted(twin: Twin) -> Result<()> {
    let device = Device::open()?;
    let (side, luck) = (device.stream()?, Luck::new()?);
    let (x, source) = (Buffer::filled(WORDS, STALE)?, Buffer::filled(WORDS, FRESH)?);
    x.copy_from(&source)?;
    edge(twin, &device.legacy_stream(), &side, &luck)?;
    side.add(&x, &x, &x)?;
    device.synchronize()?;
    assert_eq!(x.read()?, [2 * FRESH; WORDS], "the kernel ran before the copy");
    Ok(())
}

/// A loader fills two buffers by turns. Nothing stops it from lapping their reader.
fn double_buffer_overrun(twin: Twin) -> Result<()> {
    let device = Device::open()?;
    let (loader, reader, luck) = (device.stream()?, device.stream()?, Luck::new()?);
    let slots = [Buffer::filled(WORDS, 0)?, Buffer::filled(WORDS, 0)?];
    let (total, consumed) = (Buffer::filled(WORDS, 0)?, [Event::new()?, Event::new()?]);
    for batch in 1..=4 {
        let turn = batch as usize % 2;
        match twin {
            Buggy if batch > 2 => luck.outlast(&reader)?,
            Buggy => {}
            Fixed => loader.wait(&consumed[turn])?,
        }
        loader.fill(&slots[turn], batch)?;
        reader.wait_for(&loader)?;
        reader.add(&total, &total, &slots[turn])?;
        reader.record(&consumed[turn])?;
    }
    reader.synchronize()?;
    assert_eq!(total.read()?, [1 + 2 + 3 + 4; WORDS], "a batch was overwritten before it was read");
    Ok(())
}

/// Blocking streams take turns with the legacy stream, and so with each other only through it.
fn blocking_streams_trusted(twin: Twin) -> Result<()> {
    let device = Device::open()?;
    let (producer, consumer) = (device.blocking_stream()?, device.blocking_stream()?);
    check_handover(&device, &producer, &consumer, |luck| match twin {
        Buggy => luck.outlast(&producer),
        Fixed => device.legacy_stream().sleep(Duration::ZERO),
    })
}

/// More streams get work between the writer and the reader than the lazy device can hold at once.
fn many_streams_in_between(twin: Twin) -> Result<()> {
    let device = Device::open()?;
    let others = (0..12).map(|_| device.stream()).collect::<Result<Vec<_>>>()?;
    let (producer, consumer) = (device.stream()?, device.stream()?);
    check_handover(&device, &producer, &consumer, |luck| {
        others.iter().try_for_each(|other| other.sleep(Duration::ZERO))?;
        edge(twin, &producer, &consumer, luck)
    })
}

/// More work is queued between the writer and the reader than the lazy device can hold at once.
fn long_queue_in_between(twin: Twin) -> Result<()> {
    let device = Device::open()?;
    let (producer, consumer) = (device.stream()?, device.stream()?);
    check_handover(&device, &producer, &consumer, |luck| {
        (0..600).try_for_each(|_| consumer.sleep(Duration::ZERO))?;
        edge(twin, &producer, &consumer, luck)
    })
}

/// One round of many takes a path that lacks the edge.
fn once_in_a_long_loop(twin: Twin) -> Result<()> {
    let device = Device::open()?;
    let (producer, consumer, luck) = (device.stream()?, device.stream()?, Luck::new()?);
    let (x, total) = (Buffer::filled(WORDS, 0)?, Buffer::filled(WORDS, 0)?);
    for round in 1..=30 {
        producer.fill(&x, round)?;
        edge(if round == 11 { twin } else { Fixed }, &producer, &consumer, &luck)?;
        consumer.add(&total, &total, &x)?;
        device.synchronize()?;
    }
    assert_eq!(total.read()?, [(1..=30).sum::<u32>(); WORDS], "a round read the one before");
    Ok(())
}
