//! An update of a definition reaches later execs only, and an update of an exec reaches that exec.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use cufault_scenarios::{
    Buffer, Callback, Device, Event, Exec, Graph, Latch, Memory, Operation, Result,
};

use crate::WORDS;

/// A node is given three sets of parameters in turn.
const VERSIONS: usize = 3;

/// Adds a node to `graph`, updates it in both ways, and launches after each. `launch` is told
/// which version the exec should have, and says whether it saw that one.
fn check_updates<'a>(
    device: &Device,
    graph: &mut Graph,
    version: impl Fn(usize) -> Operation<'a>,
    next: Option<Operation>,
    mut launch: impl FnMut(&Exec, usize) -> Result<bool>,
) -> Result<()> {
    let node = graph.then(device, version(0))?;
    if let Some(next) = next {
        graph.then(device, next)?;
    }
    let older = graph.instantiate()?;
    graph.set(device, node, version(1))?;
    let newer = graph.instantiate()?;
    assert!(launch(&newer, 1)?, "the definition's update was ignored");
    assert!(launch(&older, 0)?, "the definition's update leaked into an older exec");
    older.set(device, node, version(2))?;
    assert!(launch(&older, 2)?, "the exec's update was ignored");
    Ok(())
}

fn events(make: fn() -> Result<Event>) -> Result<Vec<Event>> {
    (0..VERSIONS).map(|_| make()).collect()
}

/// Checks a node whose version `n` writes `10 + n` all over `target`.
fn check_writes<'a>(
    device: &Device,
    target: &Buffer,
    version: impl Fn(usize) -> Operation<'a>,
) -> Result<()> {
    let stream = device.stream()?;
    check_updates(device, &mut Graph::new()?, version, None, |exec, expected| {
        exec.launch(&stream)?;
        stream.synchronize()?;
        Ok(target.read()? == [10 + expected as u32; WORDS])
    })
}

#[test]
fn kernel_node() -> Result<()> {
    let device = Device::open()?;
    let target = Buffer::filled(WORDS, 0)?;
    check_writes(&device, &target, |n| Operation::Fill(target.span(), 10 + n as u32))
}

#[test]
fn memset_node() -> Result<()> {
    let device = Device::open()?;
    let target = Buffer::filled(WORDS, 0)?;
    check_writes(&device, &target, |n| Operation::Memset(target.span(), 10 + n as u32))
}

#[test]
fn memcpy_node() -> Result<()> {
    let device = Device::open()?;
    let target = Buffer::filled(WORDS, 0)?;
    let sources =
        [Buffer::filled(WORDS, 10)?, Buffer::filled(WORDS, 11)?, Buffer::filled(WORDS, 12)?];
    check_writes(&device, &target, |n| Operation::Copy {
        to: target.span(),
        from: sources[n].span(),
    })
}

#[test]
fn whole_exec() -> Result<()> {
    let device = Device::open()?;
    let stream = device.stream()?;
    let target = Buffer::filled(WORDS, 0)?;
    let (mut first, mut second) = (Graph::new()?, Graph::new()?);
    first.then(&device, Operation::Fill(target.span(), 10))?;
    second.then(&device, Operation::Fill(target.span(), 11))?;
    let exec = first.instantiate()?;
    exec.update(&second)?;
    exec.launch(&stream)?;
    stream.synchronize()?;
    assert_eq!(target.read()?, [11; WORDS], "the exec's update was ignored");
    Ok(())
}

/// A host callback that blocks until it is released, or times out.
#[derive(Default)]
struct Blocker {
    released: AtomicBool,
    timed_out: AtomicBool,
}

impl Blocker {
    fn new() -> (Arc<Self>, Callback) {
        let blocker = Arc::new(Self::default());
        let shared = blocker.clone();
        let callback = move || {
            let deadline = Instant::now() + Latch::TIMEOUT;
            while !shared.released.swap(false, SeqCst) {
                if Instant::now() > deadline {
                    return shared.timed_out.store(true, SeqCst);
                }
                std::thread::sleep(Duration::from_millis(1));
            }
        };
        (blocker, Arc::new(callback))
    }

    fn release(&self) {
        self.released.store(true, SeqCst);
    }
}

/// It holds the graph in a callback and polls the events, so it needs launches and queries that
/// return at once.
#[test]
fn event_record_old() -> Result<()> {
    let device = Device::open()?;
    let stream = device.stream()?;
    let events = events(Event::new)?;
    let (blocker, block) = Blocker::new();
    let mut graph = Graph::new()?;
    graph.then(&device, Operation::Call(&block))?;
    let version = |n| Operation::Record(&events[n]);
    check_updates(&device, &mut graph, version, None, |exec, expected| {
        exec.launch(&stream)?;
        let pending = !events[expected].is_done()?;
        blocker.release();
        stream.synchronize()?;
        assert!(!blocker.timed_out.load(SeqCst), "timed out waiting for the release");
        Ok(pending)
    })
}

/// An event has a time only once it has been recorded, so nothing needs to be held.
#[test]
fn event_record_new() -> Result<()> {
    let device = Device::open()?;
    let stream = device.stream()?;
    let events = events(Event::timed)?;
    let start = Event::timed()?;
    stream.record(&start)?;
    stream.synchronize()?;
    let recorded = || events.iter().map(|event| event.since(&start).is_ok()).collect::<Vec<_>>();
    let version = |n| Operation::Record(&events[n]);
    check_updates(&device, &mut Graph::new()?, version, None, |exec, expected| {
        let before = recorded();
        exec.launch(&stream)?;
        stream.synchronize()?;
        let after = recorded();
        Ok((0..VERSIONS).filter(|&n| !before[n] && after[n]).eq([expected]))
    })
}

/// It holds the events in a callback and sees that the exec is stuck for a while. That shows a
/// wait for something, and not for what.
#[test]
fn event_wait_old() -> Result<()> {
    let device = Device::open()?;
    let (producer, consumer) = (device.stream()?, device.stream()?);
    let events = events(Event::new)?;
    let finished = Event::new()?;
    let (blocker, block) = Blocker::new();
    let version = |n| Operation::Wait(&events[n]);
    let next = Some(Operation::Record(&finished));
    check_updates(&device, &mut Graph::new()?, version, next, |exec, _| {
        producer.call(block.clone())?;
        events.iter().try_for_each(|event| producer.record(event))?;
        exec.launch(&consumer)?;
        std::thread::sleep(Duration::from_millis(20));
        let stuck = !finished.is_done()?;
        blocker.release();
        device.synchronize()?;
        Ok(stuck)
    })
}

/// Each event follows a write of its own mark, and the graph copies the marks after its wait. The
/// expected event comes late, and the others are latched until the graph is over. So an exec that
/// does not wait copies no mark, and one that waits for another event copies that one's.
#[test]
fn event_wait_new() -> Result<()> {
    let device = Device::open()?;
    let (late, latched, consumer) = (device.stream()?, device.stream()?, device.stream()?);
    let events = events(Event::new)?;
    let (marks, seen) = (Buffer::filled(VERSIONS, 0)?, Buffer::filled(VERSIONS, 0)?);
    let version = |n| Operation::Wait(&events[n]);
    let next = Some(Operation::Copy { to: seen.span(), from: marks.span() });
    check_updates(&device, &mut Graph::new()?, version, next, |exec, expected| {
        consumer.fill(&marks, 0)?;
        consumer.synchronize()?;
        let latch = Latch::new()?;
        latch.hold(&latched)?;
        late.sleep(Duration::from_millis(20))?;
        for (n, event) in events.iter().enumerate() {
            let producer = if n == expected { &late } else { &latched };
            producer.fill(&marks.word(n), 1)?;
            producer.record(event)?;
        }
        exec.launch(&consumer)?;
        consumer.synchronize()?;
        latch.release();
        device.synchronize()?;
        let seen = seen.read()?;
        Ok((0..VERSIONS).filter(|&n| seen[n] == 1).eq([expected]))
    })
}
