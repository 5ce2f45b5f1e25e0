//! A ledger, driven as the shim drives it, beside a device that knows only CUDA's own rules.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::AtomicU32;

use cufault_api::Symbol;

use crate::lazy::*;

/// When gates expire, unless a test says otherwise.
pub const LATER: u64 = 1000;

pub fn stream(context: u64, id: u64, kind: Kind) -> Stream {
    Stream { key: LaneKey { context, id }, kind, handle: id + 1 }
}

pub fn work() -> Operation {
    Operation::work(Symbol::named("cuLaunchKernel"))
}

fn marker() -> Operation {
    Operation { is_work: false, ..work() }
}

pub fn track() -> &'static Track {
    Box::leak(Box::new(Track::new(Box::leak(Box::new([0, 0].map(AtomicU32::new))), 0)))
}

/// An index into the device's entries.
pub type Id = usize;

#[derive(Clone, Copy)]
enum What {
    Work,
    /// A record or a wait.
    Marker,
    Gate(&'static Track, u32),
    Mark(&'static Track, u32),
}

/// One thing in a stream.
struct Entry {
    what: What,
    stream: Stream,
    /// All that CUDA's rules put before it, and itself.
    past: BTreeSet<Id>,
    /// The same, with what stands before it in a hardware queue.
    blockers: BTreeSet<Id>,
}

pub struct Rig {
    pub ledger: Ledger,
    pub order: Order,
    pub deadline: Option<u64>,
    /// The work that has become free to run, in that order.
    pub ran: Vec<Id>,
    one_queue: bool,
    entries: Vec<Entry>,
    ends: BTreeMap<LaneKey, Id>,
    tracks: Vec<&'static Track>,
    records: BTreeMap<u64, Id>,
    /// What the host's waits prove to be done.
    proven: BTreeSet<Id>,
}

impl Rig {
    pub fn new(order: Order, queues: usize) -> Self {
        Self {
            ledger: Ledger::new(queues),
            order,
            deadline: Some(LATER),
            ran: Vec::new(),
            one_queue: queues == 1,
            entries: Vec::new(),
            ends: BTreeMap::new(),
            tracks: Vec::new(),
            records: BTreeMap::new(),
            proven: BTreeSet::new(),
        }
    }

    /// The last entry of each stream that is `wanted`.
    fn select(&self, wanted: impl Fn(Stream) -> bool) -> Vec<Id> {
        self.ends.values().copied().filter(|id| wanted(self.entries[*id].stream)).collect()
    }

    /// The entries that `target` stands for.
    pub fn behind(&self, target: Target) -> Vec<Id> {
        let tied = |own: Stream, other: Stream| {
            let blocking = |kind| matches!(kind, Kind::Blocking | Kind::PerThread);
            own.key.context == other.key.context
                && (own.kind == Kind::Legacy && blocking(other.kind)
                    || blocking(own.kind) && other.kind == Kind::Legacy)
        };
        match target {
            Target::Stream(own) if own.kind != Kind::Legacy => self.select(|other| other == own),
            Target::Stream(own) | Target::TurnOn(own) => {
                self.select(|other| other == own || tied(own, other))
            }
            Target::Event(event) => self.records.get(&event).copied().into_iter().collect(),
            Target::Context(context) => self.select(|other| other.key.context == context),
            Target::Everything => self.select(|_| true),
        }
    }

    fn past_of(&self, ids: &[Id]) -> BTreeSet<Id> {
        ids.iter().flat_map(|id| &self.entries[*id].past).copied().collect()
    }

    fn push(&mut self, stream: Stream, what: What, awaited: Option<Id>) -> Id {
        let id = self.entries.len();
        let mut before = self.behind(Target::TurnOn(stream));
        before.extend(awaited);
        let past = self.past_of(&before).into_iter().chain([id]).collect();
        if self.one_queue {
            before.extend(self.behind(Target::Context(stream.key.context)));
        }
        let blockers = before.iter().flat_map(|id| &self.entries[*id].blockers).copied();
        self.entries.push(Entry { what, stream, past, blockers: blockers.chain([id]).collect() });
        self.ends.insert(stream.key, id);
        id
    }

    /// Whether no closed gate stands before it.
    pub fn is_free(&self, id: Id) -> bool {
        self.entries[id].blockers.iter().all(|id| match self.entries[*id].what {
            What::Gate(track, number) => track.opened() >= number,
            _ => true,
        })
    }

    pub fn are_free(&self, ids: &[Id]) -> bool {
        ids.iter().all(|id| self.is_free(*id))
    }

    /// The work behind `target` that the host has not waited for.
    pub fn unproven(&self, target: Target) -> BTreeSet<Id> {
        let mut past = self.past_of(&self.behind(target));
        past.retain(|id| matches!(self.entries[*id].what, What::Work) && !self.proven.contains(id));
        past
    }

    fn note_what_ran(&mut self) {
        for id in 0..self.entries.len() {
            let is_work = matches!(self.entries[id].what, What::Work);
            if is_work && !self.ran.contains(&id) && self.is_free(id) {
                self.ran.push(id);
            }
        }
    }

    /// Carries a schedule out, and checks that the shim would wait for nothing that is still held.
    pub fn run(&mut self, mut schedule: Schedule) {
        while let Some(step) = self.ledger.step(&mut schedule) {
            assert!(!step.batches.is_empty());
            match step.progress {
                Some(Progress::Mark(track, mark)) => {
                    let writes = |entry: &Entry| matches!(entry.what, What::Mark(to, m) if std::ptr::eq(to, track) && m == mark);
                    let id = self.entries.iter().position(writes).expect("the mark was enqueued");
                    assert!(self.is_free(id), "the mark is held");
                }
                Some(Progress::Ask(stream)) if self.ledger.can_ask(stream) => {
                    let asked = self.behind(Target::Stream(stream));
                    assert!(self.are_free(&asked), "the stream to ask about is held");
                }
                _ => {}
            }
            self.note_what_ran();
        }
    }

    fn enter(&mut self, stream: Stream, operation: &Operation, awaited: Option<Id>) -> Id {
        let entered = loop {
            match self.ledger.enter(stream, operation, self.deadline) {
                Ok(entered) => break entered,
                Err(NeedsTrack) => {
                    self.tracks.push(track());
                    self.ledger.equip(stream.key.context, self.tracks[self.tracks.len() - 1]);
                }
            }
        };
        if let Some(Gate { track, mark, number }) = entered.gate {
            mark.map(|mark| self.push(stream, What::Mark(track, mark), None));
            self.push(stream, What::Gate(track, number), None);
        }
        self.run(Schedule::of(entered.release));
        let id =
            self.push(stream, if operation.is_work { What::Work } else { What::Marker }, awaited);
        entered.mark_after.map(|(track, mark)| self.push(stream, What::Mark(track, mark), None));
        self.note_what_ran();
        id
    }

    pub fn queue(&mut self, stream: Stream, operation: &Operation) -> Id {
        self.enter(stream, operation, None)
    }

    pub fn launch(&mut self, stream: Stream) -> Id {
        self.queue(stream, &work())
    }

    pub fn record(&mut self, event: u64, stream: Stream) {
        let id = self.queue(stream, &marker());
        self.records.insert(event, id);
        let end = self.ledger.seal(stream.key);
        if self.ledger.record(event, end) {
            self.run(Schedule::of(end.into_iter().collect()));
        }
    }

    pub fn wait_event(&mut self, stream: Stream, event: u64) {
        let mut operation = marker();
        self.ledger.add_wait(&mut operation, event);
        self.enter(stream, &operation, self.records.get(&event).copied());
    }

    pub fn destroy(&mut self, stream: Stream) {
        if let Some((track, mark)) = self.ledger.destroy_stream(stream) {
            self.push(stream, What::Mark(track, mark), None);
        }
    }

    pub fn expire(&mut self, now: u64) -> Vec<Expired> {
        let expired = self.tracks.iter().filter_map(|track| track.expire(now)).collect();
        self.note_what_ran();
        expired
    }

    /// Waits, while other threads do `meanwhile`. Panics where the real wait would hang.
    pub fn wait_during(&mut self, target: Target, meanwhile: impl FnOnce(&mut Self)) {
        let awaited = self.behind(target);
        let (waiter, schedule) = self.ledger.begin_wait(target, self.order);
        self.run(schedule);
        meanwhile(self);
        // The driver may see what was added meanwhile, but that is not certain.
        let mut needed =
            if let Target::Event(_) = target { awaited.clone() } else { self.behind(target) };
        if let (Target::TurnOn(stream), true) = (target, self.one_queue) {
            needed.extend(self.behind(Target::Context(stream.key.context)));
        }
        assert!(self.are_free(&needed), "the wait for {target:?} hangs");
        self.proven.extend(self.past_of(&awaited));
        self.ledger.end_wait(waiter, true);
    }

    pub fn wait(&mut self, target: Target) {
        self.wait_during(target, |_| {});
    }

    pub fn sync(&mut self, stream: Stream) {
        self.wait(Target::Stream(stream));
    }

    /// Whether the quickest possible device answers "done".
    pub fn query(&mut self, target: Target) -> bool {
        let (waiter, schedule) = self.ledger.begin_query(target, self.order);
        self.run(schedule);
        let asked = self.behind(target);
        let done = self.are_free(&asked);
        if done {
            self.proven.extend(self.past_of(&asked));
        }
        self.ledger.end_wait(waiter, done);
        done
    }
}
