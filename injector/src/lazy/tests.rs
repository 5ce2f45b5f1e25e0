//! The ledger's rules, one by one.

mod properties;
mod rig;

use std::collections::BTreeSet;

use rig::{LATER, Rig, stream, track, work};

use super::{Kind, Operation, Order, Stream, Target};

const EVENT: u64 = 7;

fn rig() -> Rig {
    Rig::new(Order::default(), 8)
}

fn streams<const COUNT: usize>() -> [Stream; COUNT] {
    std::array::from_fn(|index| stream(1, 10 + index as u64, Kind::NonBlocking))
}

#[test]
fn newer_work_runs_first_and_older_unrelated_work_stays_held() {
    let (mut rig, all @ [_, awaited, ..]) = (rig(), streams::<4>());
    let [_, own, newer, newest] = all.map(|stream| rig.launch(stream));
    assert!(rig.ran.is_empty());
    rig.sync(awaited);
    assert_eq!(rig.ran, [newest, newer, own]);
}

#[test]
fn a_context_wide_wait_opens_that_context_newest_first() {
    let mut rig = rig();
    let [first, second, third] = streams().map(|stream| rig.launch(stream));
    rig.launch(stream(2, 1, Kind::NonBlocking));
    rig.wait(Target::Context(1));
    assert_eq!(rig.ran, [third, second, first]);
}

#[test]
fn the_first_seeds_each_pick_another_order() {
    let ran = |seed| {
        let (mut rig, [a, b]) = (Rig::new(Order::of(seed), 8), streams());
        let ids = [a, b, a].map(|stream| rig.launch(stream));
        rig.sync(b);
        rig.ran.iter().map(|id| ids.iter().position(|own| own == id).unwrap()).collect::<Vec<_>>()
    };
    assert_eq!([0, 1, 2].map(ran), [vec![0, 2, 1], vec![1], vec![1]]);
}

#[test]
fn later_seeds_reach_every_order_of_three_streams() {
    let ran = |seed| {
        let mut rig = Rig::new(Order::of(seed), 8);
        streams::<3>().into_iter().for_each(|stream| _ = rig.launch(stream));
        rig.wait(Target::Context(1));
        rig.ran
    };
    assert_eq!((3..60).map(ran).collect::<BTreeSet<_>>().len(), 6);
}

#[test]
fn an_events_waiter_opens_only_the_work_before_its_record() {
    let (mut rig, [producer, consumer]) = (rig(), streams());
    let before = rig.launch(producer);
    rig.record(EVENT, producer);
    rig.launch(producer);
    rig.wait_event(consumer, EVENT);
    let consumed = rig.launch(consumer);
    rig.sync(consumer);
    assert_eq!(rig.ran, [before, consumed]);
}

#[test]
fn the_legacy_stream_is_tied_to_blocking_streams_alone() {
    let (mut rig, [apart]) = (rig(), streams());
    let (legacy, blocking) = (stream(1, 0, Kind::Legacy), stream(1, 1, Kind::Blocking));
    let [_, first, second, third] = [apart, blocking, legacy, blocking].map(|s| rig.launch(s));
    rig.sync(blocking);
    assert_eq!(rig.ran, [first, second, third]);
}

#[test]
fn only_a_repeated_poll_opens() {
    let (mut rig, [stream]) = (rig(), streams());
    for target in [Target::Stream(stream), Target::Event(EVENT)] {
        for _ in 0..2 {
            rig.launch(stream);
            rig.record(EVENT, stream);
            assert_eq!([rig.query(target), rig.query(target)], [false, true], "{target:?}");
        }
    }
}

#[test]
fn recording_an_event_that_another_process_sees_opens() {
    let (mut rig, [stream]) = (rig(), streams());
    rig.ledger.create_event(EVENT, true);
    let launched = rig.launch(stream);
    rig.record(EVENT, stream);
    assert_eq!(rig.ran, [launched]);
    rig.sync(stream);
    assert!(!rig.ledger.is_idle(Target::Event(EVENT)), "the other may have recorded it since");
}

#[test]
fn a_wait_on_memory_opens_any_stream_that_may_write_it() {
    for seed in 0..8 {
        let (mut rig, [earlier, waiter, later]) = (Rig::new(Order::of(seed), 8), streams());
        let first = rig.launch(earlier);
        rig.queue(waiter, &Operation { waits_on_memory: true, ..work() });
        let second = rig.launch(later);
        rig.sync(waiter);
        assert!(rig.are_free(&[first, second]), "seed {seed}");
    }
}

#[test]
fn a_reused_block_of_a_pool_waits_for_its_free() {
    let (mut rig, [freer, taker]) = (rig(), streams());
    let freed = rig.launch(freer);
    let point = rig.ledger.end(freer.key).unwrap();
    let taken = rig.launch(taker);
    rig.ledger.add_dependency(taker.key, point);
    rig.sync(taker);
    assert_eq!(rig.ran, [freed, taken]);
}

#[test]
fn a_stream_is_let_run_before_its_queue_fills() {
    let (mut rig, [stream]) = (rig(), streams());
    for launched in 1..=60 {
        rig.queue(stream, &Operation { weight: 20, ..work() });
        let held = launched - rig.ran.len();
        assert!((launched.min(15)..=25).contains(&held), "{held} of {launched} are held");
    }
}

#[test]
fn a_hardware_queue_is_always_left_free() {
    let mut rig = rig();
    let launched = streams::<9>().map(|stream| rig.launch(stream));
    assert_eq!(rig.ran, launched[..3]);
}

#[test]
fn a_destroyed_streams_work_stays_held_and_pending() {
    let (mut rig, [stream]) = (rig(), streams());
    let launched = rig.launch(stream);
    rig.destroy(stream);
    assert!(rig.ran.is_empty() && !rig.ledger.is_idle(Target::Context(1)));
    rig.wait(Target::Context(1));
    assert!(rig.ran == [launched] && rig.ledger.is_idle(Target::Context(1)));
}

#[test]
fn only_a_wait_makes_work_idle_and_it_covers_what_that_waited_for() {
    let (mut rig, [producer, consumer]) = (rig(), streams());
    let idle = |rig: &Rig| [producer, consumer].map(|s| rig.ledger.is_idle(Target::Stream(s)));
    assert_eq!(idle(&rig), [true, true]);
    rig.launch(producer);
    rig.record(EVENT, producer);
    rig.wait_event(consumer, EVENT);
    assert_eq!(rig.expire(LATER).len(), 2);
    assert_eq!(idle(&rig), [false, false]);
    let (failed, _) = rig.ledger.begin_wait(Target::Stream(consumer), Order::default());
    rig.ledger.end_wait(failed, false);
    assert_eq!(idle(&rig), [false, false]);
    rig.sync(consumer);
    assert_eq!(idle(&rig), [true, true]);
}

#[test]
fn a_wait_that_began_before_the_driver_had_the_work_does_not_cover_it() {
    for wait_ends_first in [true, false] {
        let (mut ledger, [stream]) = (super::Ledger::new(8), streams());
        let target = Target::Stream(stream);
        ledger.enter(stream, &work(), None).unwrap();
        let (waiter, _) = ledger.begin_wait(target, Order::default());
        if wait_ends_first {
            ledger.end_wait(waiter, true);
            ledger.enqueued(stream);
        } else {
            ledger.enqueued(stream);
            ledger.end_wait(waiter, true);
        }
        assert!(!ledger.is_idle(target));
    }
}

#[test]
fn a_callback_whose_gate_expired_is_not_held_again_in_that_test() {
    let (mut rig, [stream]) = (rig(), streams());
    let callback = Operation { callback: Some(0xF00), ..work() };
    let is_held = |rig: &mut Rig| {
        let id = rig.queue(stream, &callback);
        !rig.is_free(id)
    };
    assert!(is_held(&mut rig));
    rig.expire(LATER);
    assert!(!is_held(&mut rig));
    rig.ledger.start_test();
    assert!(is_held(&mut rig));
}

#[test]
fn gates_expire_in_order_and_only_when_due() {
    let (track, symbol) = (track(), work().symbol);
    for (batch, deadline) in [(1, 10), (2, 20), (3, 30)] {
        track.close(deadline, batch, symbol);
    }
    assert!(!track.has_room(29) && track.has_room(30));
    assert_eq!((track.expire(9), track.next_deadline()), (None, Some(10)));
    assert_eq!((track.expire(20).map(|first| first.batch), track.opened()), (Some(1), 2));
    track.open(3);
    assert_eq!((track.expire(99), track.next_deadline(), track.last_expired()), (None, None, 2));
}
