//! Races with graph launches, event nodes and captures.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use cufault_scenarios::{
    Buffer, Device, Event, Graph, Memory, Operation, Pinned, Result, host_work, relax_capture_mode,
};

use crate::Twin::{self, Buggy, Fixed};
use crate::{FRESH, Luck, STALE, WORDS};

twins!(
    launch_unsynced,
    record_node_too_early,
    wait_node_stale,
    capture_broken_by_timer,
    static_input_overwritten,
    branch_reads_the_trunk,
    trunk_reads_the_branch,
);

/// The host reads a graph's output without waiting for the launch.
fn launch_unsynced(twin: Twin) -> Result<()> {
    let device = Device::open()?;
    let (stream, luck, output) = (device.stream()?, Luck::new()?, Pinned::filled(WORDS, STALE)?);
    let exec = stream.capture(|| stream.fill(&output, FRESH))?.instantiate()?;
    exec.launch(&stream)?;
    match twin {
        Buggy => luck.outlast(&stream)?,
        Fixed => stream.synchronize()?,
    }
    assert_eq!(output.get(), [FRESH; WORDS], "the host read before the graph had run");
    Ok(())
}

/// A stream waits for a graph's event before the launch that records it.
fn record_node_too_early(twin: Twin) -> Result<()> {
    let device = Device::open()?;
    let (producer, consumer, luck) = (device.stream()?, device.stream()?, Luck::new()?);
    let (x, sum, written) =
        (Buffer::filled(WORDS, STALE)?, Buffer::filled(WORDS, 0)?, Event::new()?);
    let mut graph = Graph::new()?;
    graph.then(&device, Operation::Fill(x.span(), FRESH))?;
    graph.then(&device, Operation::Record(&written))?;
    let exec = graph.instantiate()?;
    consumer.wait(&written)?;
    exec.launch(&producer)?;
    match twin {
        Buggy => luck.outlast(&producer)?,
        Fixed => consumer.wait(&written)?,
    }
    consumer.add(&sum, &x, &x)?;
    consumer.synchronize()?;
    assert_eq!(sum.read()?, [2 * FRESH; WORDS], "the reader ran before the graph");
    Ok(())
}

/// A graph's wait node names an event whose last record is from the round before.
fn wait_node_stale(twin: Twin) -> Result<()> {
    let device = Device::open()?;
    let (producer, consumer, luck) = (device.stream()?, device.stream()?, Luck::new()?);
    let (x, copy, written) =
        (Buffer::filled(WORDS, STALE)?, Buffer::filled(WORDS, 0)?, Event::new()?);
    let mut graph = Graph::new()?;
    graph.then(&device, Operation::Wait(&written))?;
    graph.then(&device, Operation::Copy { to: copy.span(), from: x.span() })?;
    let exec = graph.instantiate()?;
    producer.record(&written)?;
    producer.fill(&x, FRESH)?;
    match twin {
        Buggy => luck.outlast(&producer)?,
        Fixed => producer.record(&written)?,
    }
    exec.launch(&consumer)?;
    consumer.synchronize()?;
    assert_eq!(copy.read()?, [FRESH; WORDS], "the graph ran before its input was written");
    Ok(())
}

/// A watchdog thread polls an event after 100 ms. If a capture is still open by then, the poll
/// invalidates it.
fn capture_broken_by_timer(twin: Twin) -> Result<()> {
    let device = Device::open()?;
    let (stream, output, watched) =
        (device.stream()?, Buffer::filled(WORDS, STALE)?, Event::new()?);
    stream.record(&watched)?;
    stream.synchronize()?;
    let captured = AtomicBool::new(false);
    let graph = std::thread::scope(|scope| {
        let watchdog = scope.spawn(|| {
            device.bind()?;
            if twin == Fixed {
                relax_capture_mode()?;
            }
            host_work(|| captured.load(SeqCst));
            watched.is_done()
        });
        let graph = stream.capture(|| stream.fill(&output, FRESH));
        captured.store(true, SeqCst);
        let polled = watchdog.join().expect("the watchdog does not panic");
        graph.and_then(|graph| polled.map(|_| graph))
    })?;
    let exec = graph.instantiate()?;
    exec.launch(&stream)?;
    stream.synchronize()?;
    assert_eq!(output.read()?, [FRESH; WORDS]);
    Ok(())
}

/// A graph reads its input from a fixed place, which the host refills for the next launch.
fn static_input_overwritten(twin: Twin) -> Result<()> {
    let device = Device::open()?;
    let (stream, luck) = (device.stream()?, Luck::new()?);
    let (input, total) = (Pinned::filled(WORDS, 0)?, Buffer::filled(WORDS, 0)?);
    let exec = stream.capture(|| stream.add(&total, &total, &input))?.instantiate()?;
    input.set(1);
    exec.launch(&stream)?;
    match twin {
        Buggy => luck.outlast(&stream)?,
        Fixed => stream.synchronize()?,
    }
    input.set(2);
    exec.launch(&stream)?;
    stream.synchronize()?;
    assert_eq!(total.read()?, [1 + 2; WORDS], "the first launch saw the second one's input");
    Ok(())
}

/// A capture forks a side stream. One of the two writes, and the other reads with no edge between
/// them. The exec is then updated from a second capture, and refuses one of another shape.
fn check_branches(twin: Twin, side_writes: bool) -> Result<()> {
    let device = Device::open()?;
    let (trunk, side) = (device.stream()?, device.stream()?);
    let (writer, reader) = if side_writes { (&side, &trunk) } else { (&trunk, &side) };
    let (x, sum) = (Buffer::filled(WORDS, STALE)?, Buffer::filled(WORDS, 0)?);
    let (written, spare) = (Pinned::filled(1, 0)?, Buffer::filled(WORDS, 0)?);
    let capture = |value, in_line| {
        trunk.capture(|| {
            side.wait_for(&trunk)?;
            writer.fill(&x, value)?;
            if twin == Fixed {
                reader.wait_for(writer)?;
            }
            writer.fill(&written, 1)?;
            if in_line {
                reader.wait_for(writer)?;
            }
            // The luck of a graph: other work that takes the reader a while.
            let luck = if twin == Buggy { Duration::from_millis(500) } else { Duration::ZERO };
            reader.sleep_unless(&written, luck)?;
            reader.add(&sum, &x, &x)?;
            trunk.wait_for(&side)?;
            trunk.fill(&spare, 0)
        })
    };
    let exec = capture(0, false)?.instantiate()?;
    exec.update(&capture(FRESH, false)?)?;
    assert!(exec.update(&capture(0, true)?).is_err(), "an update changed the graph's shape");
    exec.launch(&trunk)?;
    trunk.synchronize()?;
    assert_eq!(sum.read()?, [2 * FRESH; WORDS], "the reader's branch ran before the writer's");
    Ok(())
}

/// The side stream of a capture reads what the first one writes after the fork.
fn branch_reads_the_trunk(twin: Twin) -> Result<()> {
    check_branches(twin, false)
}

/// The first stream of a capture reads the side stream's result before the join.
fn trunk_reads_the_branch(twin: Twin) -> Result<()> {
    check_branches(twin, true)
}
