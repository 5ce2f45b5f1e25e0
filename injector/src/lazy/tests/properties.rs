//! Seeded random programs. The rig checks in every wait that nothing it needs is still held.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::rig::{Rig, stream, work};
use crate::lazy::{Kind, Operation, Order, Stream, Target};

const EVENTS: u64 = 3;
/// The context and the kind of each stream.
const STREAMS: [(u64, Kind); 9] = [
    (1, Kind::Legacy),
    (1, Kind::Blocking),
    (1, Kind::NonBlocking),
    (1, Kind::Blocking),
    (1, Kind::PerThread),
    (1, Kind::NonBlocking),
    (2, Kind::Legacy),
    (2, Kind::Blocking),
    (2, Kind::NonBlocking),
];

/// A [`Target`], with streams by their place in [`STREAMS`].
#[derive(Clone, Copy, Debug)]
enum Aim {
    Stream(usize),
    TurnOn(usize),
    Event(u64),
    Context(u64),
    Everything,
}

#[derive(Clone, Debug)]
enum Call {
    Launch {
        on: usize,
        weight: u64,
        copies: bool,
    },
    /// Work that may not be held, as a blocking copy's.
    LaunchUnheld(usize),
    Record(u64, usize),
    WaitEvent(usize, u64),
    /// Destroys a created stream, and makes another.
    Replace(usize),
    Query(Aim),
    /// A wait, and what other threads do during it.
    Wait(Aim, Vec<Call>),
    /// Opens the gates that are older than so many calls.
    Expire(u64),
}

fn place() -> impl Strategy<Value = usize> {
    prop_oneof![0..3usize, 0..STREAMS.len()]
}

fn queuing() -> impl Strategy<Value = Call> {
    let launch = (place(), select(&[1, 1, 1, 70, 300]), any::<bool>());
    prop_oneof![
        6 => launch.prop_map(|(on, weight, copies)| Call::Launch { on, weight, copies }),
        1 => place().prop_map(Call::LaunchUnheld),
        4 => (0..EVENTS, place()).prop_map(|(event, on)| Call::Record(event, on)),
        4 => (place(), 0..EVENTS).prop_map(|(on, event)| Call::WaitEvent(on, event)),
    ]
}

fn call() -> impl Strategy<Value = Call> {
    let asked = || prop_oneof![place().prop_map(Aim::Stream), (0..EVENTS).prop_map(Aim::Event)];
    let awaited = prop_oneof![
        8 => asked(),
        2 => place().prop_map(Aim::TurnOn),
        1 => (1..=2u64).prop_map(Aim::Context),
        1 => Just(Aim::Everything),
    ];
    let meanwhile = prop_oneof![Just(Vec::new()), vec(queuing(), 0..3)];
    prop_oneof![
        16 => queuing(),
        1 => place().prop_map(Call::Replace),
        2 => asked().prop_map(Call::Query),
        3 => (awaited, meanwhile).prop_map(|(aim, calls)| Call::Wait(aim, calls)),
        1 => (0..20u64).prop_map(Call::Expire),
    ]
}

struct Program {
    streams: Vec<Stream>,
    now: u64,
    lazy: bool,
}

impl Program {
    fn new(rig: &mut Rig, lazy: bool) -> Self {
        (0..EVENTS).for_each(|event| rig.ledger.create_event(event, false));
        let streams = (0..).zip(STREAMS).map(|(id, (context, kind))| stream(context, id, kind));
        Self { streams: streams.collect(), now: 100, lazy }
    }

    fn target(&self, aim: Aim) -> Target {
        match aim {
            Aim::Stream(place) => Target::Stream(self.streams[place]),
            Aim::TurnOn(place) => Target::TurnOn(self.streams[place]),
            Aim::Event(event) => Target::Event(event),
            Aim::Context(context) => Target::Context(context),
            Aim::Everything => Target::Everything,
        }
    }

    fn targets(&self) -> Vec<Target> {
        let streams = self.streams.iter().flat_map(|s| [Target::Stream(*s), Target::TurnOn(*s)]);
        streams.chain((0..EVENTS).map(Target::Event)).chain([1, 2].map(Target::Context)).collect()
    }

    fn make(&mut self, rig: &mut Rig, call: &Call) {
        self.now += 1;
        rig.deadline = (self.lazy && !matches!(call, Call::LaunchUnheld(_))).then_some(self.now);
        match *call {
            Call::Launch { on, weight, copies } => {
                rig.queue(self.streams[on], &Operation { weight, copies, ..work() });
            }
            Call::LaunchUnheld(on) => {
                let id = rig.launch(self.streams[on]);
                assert!(rig.is_free(id), "work that may not be held is");
            }
            Call::Record(event, on) => rig.record(event, self.streams[on]),
            Call::WaitEvent(on, event) => rig.wait_event(self.streams[on], event),
            Call::Replace(place) => {
                let old = self.streams[place];
                if matches!(old.kind, Kind::Blocking | Kind::NonBlocking) {
                    rig.destroy(old);
                    self.streams[place].key.id = self.now;
                }
            }
            Call::Query(aim) => _ = rig.query(self.target(aim)),
            Call::Wait(aim, ref calls) => rig.wait_during(self.target(aim), |rig| {
                calls.iter().for_each(|call| self.make(rig, call));
            }),
            Call::Expire(age) => drop(rig.expire(self.now - age)),
        }
    }
}

prop_compose! {
    fn setting()(seed in 0..6u64, queues in select(&[8, 8, 4, 1])) -> (Order, usize) {
        (Order::of(seed), queues)
    }
}

fn after((order, queues): (Order, usize), calls: &[Call]) -> (Rig, Program) {
    let mut rig = Rig::new(order, queues);
    let mut program = Program::new(&mut rig, true);
    calls.iter().for_each(|call| program.make(&mut rig, call));
    (rig, program)
}

proptest! {
    // `PROPTEST_CASES` asks for a longer run.
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_wait_opens_all_that_it_depends_on(setting in setting(), calls in vec(call(), 0..30), first: prop::sample::Index) {
        let (mut rig, program) = after(setting, &calls);
        let mut targets = program.targets();
        let first = first.index(targets.len());
        targets.rotate_left(first);
        for target in targets {
            rig.wait(target);
            let orphans = matches!(target, Target::Stream(s) | Target::TurnOn(s) if s.kind == Kind::Legacy);
            prop_assert!(rig.ledger.is_idle(target) || orphans, "{target:?} is busy after a wait");
        }
    }

    #[test]
    fn polling_ends(setting in setting(), calls in vec(call(), 0..30), on in place(), event in 0..EVENTS) {
        for aim in [Aim::Stream(on), Aim::Event(event)] {
            let (mut rig, program) = after(setting, &calls);
            let target = program.target(aim);
            prop_assert!(rig.query(target) || rig.query(target), "{target:?}");
        }
    }

    #[test]
    fn pending_work_is_never_called_idle(setting in setting(), calls in vec(call(), 0..30), lazy: bool) {
        let mut rig = Rig::new(setting.0, setting.1);
        let mut program = Program::new(&mut rig, lazy);
        for call in &calls {
            program.make(&mut rig, call);
            for target in program.targets().into_iter().filter(|target| rig.ledger.is_idle(*target)) {
                prop_assert!(rig.unproven(target).is_empty(), "{target:?} after {call:?}");
            }
            for (&stream, event) in program.streams.iter().flat_map(|s| (0..EVENTS).map(move |e| (s, e))) {
                if rig.ledger.needs_no_wait(stream, event) {
                    let awaited = rig.unproven(Target::Event(event));
                    prop_assert!(awaited.is_subset(&rig.unproven(Target::Stream(stream))), "{stream:?}, {event}");
                }
            }
        }
    }

    #[test]
    fn work_after_a_record_stays_held_when_the_event_is_awaited(calls in vec(call(), 0..20), on in place()) {
        let (mut rig, program) = after((Order::OnlyNeeded, 32), &calls);
        rig.deadline = Some(u64::MAX);
        rig.record(0, program.streams[on]);
        let later = rig.launch(program.streams[on]);
        rig.wait(Target::Event(0));
        prop_assert!(!rig.is_free(later));
    }

    #[test]
    fn a_seed_always_gives_the_same_order(setting in setting(), calls in vec(call(), 0..20)) {
        let ran = |earlier: usize| {
            let mut rig = Rig::new(setting.0, setting.1);
            let other = stream(3, 0, Kind::Legacy);
            (0..earlier).for_each(|_| _ = rig.launch(other));
            rig.wait(Target::Context(3));
            rig.ledger.start_test();
            let (skipped, start) = (rig.ran.len(), rig.behind(Target::Everything).first().map_or(0, |id| id + 1));
            let mut program = Program::new(&mut rig, true);
            calls.iter().for_each(|call| program.make(&mut rig, call));
            rig.wait(Target::Everything);
            rig.ran[skipped..].iter().map(|id| id - start).collect::<Vec<_>>()
        };
        prop_assert_eq!(ran(0), ran(5), "an earlier test changed it");
    }
}
