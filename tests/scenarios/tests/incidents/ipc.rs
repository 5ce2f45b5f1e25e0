//! Children that import memory can hang, die, or close it too early.

use cufault_scenarios::{Buffer, Device, Event, Message, Peer, Result, Role, SharedPool};

use crate::WORDS;

/// Has a child read what the messages export, and returns what it read.
type Ask = fn(Role, &[Message]) -> Result<Vec<u32>>;

fn exchange(child: &Peer, messages: &[Message]) -> Result<Vec<u32>> {
    messages.iter().try_for_each(|message| child.send(message))?;
    child.answer()
}

/// It joins with a timeout, and leaves a child that is still running alive.
fn ask_old(role: Role, messages: &[Message]) -> Result<Vec<u32>> {
    let mut child = Peer::spawn(role)?;
    let words = exchange(&child, messages);
    let exit = child.join(if words.is_ok() { 10 * Peer::TIMEOUT } else { Peer::TIMEOUT / 10 })?;
    assert!(exit.is_some_and(|status| status.success()));
    words
}

/// Whatever happens, the child is gone afterwards, and a failure names it.
fn ask_new(role: Role, messages: &[Message]) -> Result<Vec<u32>> {
    Peer::spawn(role)?.supervise(|child| exchange(child, messages))
}

/// Exports a pool's buffer of sevens, and checks what `read` makes of it.
fn check_pool(read: impl FnOnce(&SharedPool, Message) -> Result<Vec<u32>>) -> Result<()> {
    let device = Device::open()?;
    let stream = device.stream()?;
    let pool = SharedPool::new(&device)?;
    let buffer = pool.allocate(&stream, WORDS)?;
    stream.fill(&buffer, 7)?;
    stream.synchronize()?;
    assert_eq!(read(&pool, buffer.export()?)?, [7; WORDS]);
    buffer.close()
}

#[test]
fn pool_old() -> Result<()> {
    check_pool(|pool, buffer| ask_old(Role::Reader, &[pool.export()?, buffer]))
}

#[test]
fn pool_new() -> Result<()> {
    check_pool(|pool, buffer| ask_new(Role::Reader, &[pool.export()?, buffer]))
}

/// Exports a plain buffer with the event behind its writer, and never waits on the host.
fn check_handles(ask: Ask) -> Result<()> {
    let device = Device::open()?;
    let stream = device.stream()?;
    let (buffer, written) = (Buffer::filled(WORDS, 0)?, Event::shared()?);
    stream.fill(&buffer, 7)?;
    stream.record(&written)?;
    assert_eq!(ask(Role::Reader, &[written.export()?, buffer.export()?])?, [7; WORDS]);
    Ok(())
}

#[test]
fn handles_old() -> Result<()> {
    check_handles(ask_old)
}

#[test]
fn handles_new() -> Result<()> {
    check_handles(ask_new)
}

/// The buffer goes from here to `relay`, and by that child's own export on to a reader.
fn check_reexport(relay: Role) -> Result<()> {
    check_pool(|pool, buffer| {
        let reexported = Peer::spawn(relay)?.patient().supervise(|child| {
            child.send(&pool.export()?)?;
            child.send(&buffer)?;
            child.receive()
        })?;
        ask_new(Role::Reader, &[pool.export()?, reexported])
    })
}

#[test]
fn reexport_old() -> Result<()> {
    check_reexport(Role::HastyRelay)
}

#[test]
fn reexport_new() -> Result<()> {
    check_reexport(Role::Relay)
}
