//! The record of queued work: how it enters streams, and how events tie streams together.

use std::collections::{BTreeMap, BTreeSet};

use cufault_api::Symbol;

use super::lane::{Batch, Kind, Lane, LaneKey, Point, Stream};
use super::{Target, Track};

/// A stream's queue takes about 1,020 small operations, or 720 launches with the largest
/// parameters, before the host blocks. Past this weight the oldest batch is let run.
const MOST_HELD: u64 = 512;
/// A batch this heavy takes no more, so that making room lets only a part run.
const FULL_BATCH: u64 = 64;
/// A gate and a progress mark.
const GATE_WEIGHT: u64 = 2;
const UPSTREAM_KEPT: usize = 16;

/// One operation that enters a stream.
#[derive(Clone, Debug)]
pub struct Operation {
    /// The call.
    pub symbol: Symbol,
    /// Its share of the stream's queue, in small launches.
    pub weight: u64,
    /// False for an event's record or wait, which is held only behind or for held work.
    pub is_work: bool,
    /// Whether it uses a copy engine.
    pub copies: bool,
    /// Whether it waits for memory that any stream may write.
    pub waits_on_memory: bool,
    /// What identifies the host callback that it runs.
    pub callback: Option<u64>,
    /// What it waits for on other streams.
    pub after: Vec<Point>,
}

impl Operation {
    /// A small piece of work that waits for nothing.
    pub fn work(symbol: Symbol) -> Self {
        Self {
            symbol,
            weight: 1,
            is_work: true,
            copies: false,
            waits_on_memory: false,
            callback: None,
            after: Vec::new(),
        }
    }
}

/// What to enqueue before an operation.
#[derive(Clone, Copy)]
pub struct Gate {
    /// Its track.
    pub track: &'static Track,
    /// A progress mark to write first, for the batch before.
    pub mark: Option<u32>,
    /// The value to wait for.
    pub number: u32,
}

/// What became of an operation.
#[derive(Clone, Default)]
pub struct Entered {
    /// The gate to enqueue before it.
    pub gate: Option<Gate>,
    /// The batch that holds it.
    pub batch: Option<u64>,
    /// A progress mark to enqueue after it.
    pub mark_after: Option<(&'static Track, u32)>,
    /// What must be let run at once, before the operation is enqueued.
    pub release: Vec<Point>,
}

/// The stream needs a [`Track`] first.
#[derive(Debug)]
pub struct NeedsTrack;

#[derive(Clone, Copy, Default)]
pub(super) struct Event {
    pub point: Option<Point>,
    /// Whether something that the ledger cannot see may record it or wait for it.
    pub shared: bool,
    pub polled: bool,
}

#[derive(Default)]
pub(super) struct Context {
    /// The last work that a destroyed stream left without the host having waited for it.
    pub orphaned: u64,
    /// Work up to this time is known to be done.
    pub waited: u64,
    spare_tracks: Vec<&'static Track>,
}

/// The work queued in one process.
#[derive(Default)]
pub struct Ledger {
    /// Ticks once for each operation.
    pub(super) clock: u64,
    /// The clock when the test started. Seeded orders count from there.
    pub(super) test_start: u64,
    pub(super) lanes: BTreeMap<LaneKey, Lane>,
    /// The lanes with held batches: a handful.
    pub(super) held: Vec<LaneKey>,
    pub(super) contexts: BTreeMap<u64, Context>,
    pub(super) events: BTreeMap<u64, Event>,
    /// What threads are waiting for now.
    pub(super) waiters: Vec<Target>,
    /// Pairs of lanes found to share a hardware queue.
    pub(super) sharing: BTreeSet<(LaneKey, LaneKey)>,
    /// Callbacks whose gate expired: the host probably waits for them by its own means.
    awaited: BTreeSet<u64>,
    queues: usize,
}

impl Ledger {
    /// A ledger for a device with this many hardware queues (`CUDA_DEVICE_MAX_CONNECTIONS`).
    pub fn new(queues: usize) -> Self {
        Self { queues, ..Self::default() }
    }

    /// Forgets what was learnt, so that a test is treated the same whatever ran before it.
    pub fn start_test(&mut self) {
        self.test_start = self.clock;
        self.awaited.clear();
        self.sharing.clear();
    }

    /// The stream with this key, if work has entered it.
    pub fn stream(&self, key: LaneKey) -> Option<Stream> {
        self.lanes.get(&key).filter(|lane| !lane.destroyed).map(|lane| lane.stream)
    }

    /// Gives a context a track, after [`NeedsTrack`].
    pub fn equip(&mut self, context: u64, track: &'static Track) {
        self.contexts.entry(context).or_default().spare_tracks.push(track);
    }

    /// Enters an operation. With a deadline it is held, until then at most.
    pub fn enter(
        &mut self,
        stream: Stream,
        operation: &Operation,
        deadline: Option<u64>,
    ) -> Result<Entered, NeedsTrack> {
        self.sweep();
        let key = stream.key;
        let lane = self.lanes.entry(key).or_insert_with(|| Lane::new(stream));
        let context = self.contexts.entry(key.context).or_default();
        if deadline.is_some() && lane.track.is_none() {
            lane.track = Some(context.spare_tracks.pop().ok_or(NeedsTrack)?);
        }
        self.clock += 1;
        let tied = self.seal_ties(stream);
        let mut after: Vec<Point> = tied.iter().chain(&operation.after).copied().collect();
        after.retain(|point| point.lane != key && self.holds(*point));
        self.note_work(stream, operation);

        let mut entered = Entered::default();
        let lane = &self.lanes[&key];
        let matters = operation.is_work || !after.is_empty() || !lane.batches.is_empty();
        match (deadline, lane.track) {
            _ if !matters => {}
            (Some(deadline), Some(track)) if track.has_room(deadline) => {
                self.hold(stream, operation, after, (track, deadline), &mut entered);
                // A mark before a new gate would itself wait for the streams tied to this one.
                if let Some(gate) = entered.gate.as_mut().filter(|_| tied.is_empty()) {
                    gate.mark = self.mark_batch_before_last(key);
                }
                entered.release = self.overdue(stream, operation);
                if entered.mark_after.is_some() {
                    self.unmark_if_released(key, &mut entered);
                }
            }
            _ => entered.release = after.into_iter().chain([lane.end()]).collect(),
        }
        Ok(entered)
    }

    /// The ends of the held streams that new work on `stream` waits for without any event.
    pub(super) fn seal_ties(&mut self, stream: Stream) -> Vec<Point> {
        let mut ends = Vec::new();
        for key in self.held.iter().filter(|key| key.context == stream.key.context) {
            let shares = self.shares_queue(stream.key, *key);
            let Some(lane) = self.lanes.get_mut(key).filter(|_| *key != stream.key) else {
                continue;
            };
            if shares || stream.kind.follows(lane.stream.kind) {
                ends.push(lane.seal());
            }
        }
        ends
    }

    fn shares_queue(&self, one: LaneKey, other: LaneKey) -> bool {
        self.queues == 1 && one.context == other.context || self.sharing.contains(&(one, other))
    }

    fn note_work(&mut self, stream: Stream, operation: &Operation) {
        let pending: Vec<Point> =
            operation.after.iter().copied().filter(|point| self.is_pending(*point)).collect();
        let inherits = !operation.is_work && self.ties_are_pending(stream);
        if !operation.is_work && pending.is_empty() && !inherits {
            return;
        }
        if let Some(lane) = self.lanes.get_mut(&stream.key) {
            lane.worked = self.clock;
            lane.polled = false;
            lane.upstream.extend(pending.into_iter().map(|point| (self.clock, point)));
            lane.upstream.drain(..lane.upstream.len().saturating_sub(UPSTREAM_KEPT));
        }
    }

    fn hold(
        &mut self,
        stream: Stream,
        operation: &Operation,
        after: Vec<Point>,
        (track, deadline): (&'static Track, u64),
        entered: &mut Entered,
    ) {
        let Some(lane) = self.lanes.get_mut(&stream.key) else { return };
        // A record may join a sealed batch: it holds nothing back that the batch's waiters need.
        let joins = lane.batches.back().is_some_and(|batch| {
            let open_to_it = !operation.is_work || !batch.sealed;
            open_to_it && batch.weight < FULL_BATCH && after.iter().all(|p| batch.after.contains(p))
        });
        if !joins {
            if lane.batches.is_empty() {
                self.held.push(stream.key);
            }
            let (first, weight) = (self.clock, GATE_WEIGHT);
            let gate = track.close(deadline, first, operation.symbol);
            lane.batches.push_back(Batch { first, gate, after, weight, ..Batch::default() });
            entered.gate = Some(Gate { track, mark: None, number: gate });
        }
        let Some(batch) = lane.batches.back_mut() else { return };
        if operation.is_work || !joins {
            batch.last = self.clock;
        }
        batch.weight += operation.weight;
        batch.copies |= operation.copies;
        batch.waits_on_memory |= operation.waits_on_memory;
        batch.callbacks.extend(operation.callback);
        entered.batch = Some(batch.first);
        // No other thread can ask the driver about a per-thread stream, so it reports for itself.
        if stream.kind == Kind::PerThread {
            batch.marked = true;
            batch.weight += 1;
            entered.mark_after = Some((track, batch.last as u32));
        }
    }

    fn mark_batch_before_last(&mut self, key: LaneKey) -> Option<u32> {
        let batch = self.lanes.get_mut(&key)?.batches.iter_mut().nth_back(1)?;
        (!std::mem::replace(&mut batch.marked, true)).then_some(batch.last as u32)
    }

    /// A batch that is let run before its last operation is enqueued has no mark to wait for yet.
    fn unmark_if_released(&mut self, key: LaneKey, entered: &mut Entered) {
        let limits = entered.release.iter().filter_map(|point| self.closure(*point).remove(&key));
        let opened = limits.max();
        let last = self.lanes.get_mut(&key).and_then(|lane| lane.batches.back_mut());
        if let Some(batch) = last.filter(|batch| opened >= Some(batch.gate)) {
            (batch.marked, entered.mark_after) = (false, None);
        }
    }

    /// What cannot stay held now that `operation` has entered `stream`.
    fn overdue(&self, stream: Stream, operation: &Operation) -> Vec<Point> {
        let mut points = Vec::new();
        let lanes = || {
            let keys = self.held.iter().filter(|key| key.context == stream.key.context);
            keys.map(|key| &self.lanes[key])
        };
        let blocks = |target: &Target| match target {
            Target::TurnOn(own) if self.shares_queue(own.key, stream.key) => true,
            _ => target.includes(stream),
        };
        if operation.callback.is_some_and(|callback| self.awaited.contains(&callback))
            || self.waiters.iter().any(blocks)
        {
            points.push(self.lanes[&stream.key].end());
        }
        // Each closed gate occupies a hardware queue, and with none left every stream is held.
        if lanes().count() > self.queues.saturating_sub(2).max(1) {
            let others = lanes().filter(|lane| lane.stream.key != stream.key);
            points.extend(others.min_by_key(|lane| lane.worked).map(Lane::end));
        }
        let batches =
            || lanes().flat_map(|lane| lane.batches.iter().map(move |batch| (lane, batch)));
        let mut weight: u64 = batches().map(|(_, batch)| batch.weight).sum();
        if weight > MOST_HELD {
            let mut oldest_first: Vec<_> = batches().collect();
            oldest_first.sort_by_key(|(_, batch)| batch.first);
            for (lane, batch) in oldest_first {
                points.push(Point { gate: batch.gate, ..lane.end() });
                weight -= batch.weight;
                if weight <= MOST_HELD {
                    break;
                }
            }
        }
        points
    }

    /// Whether a closed gate lies before `point`.
    pub fn holds(&self, point: Point) -> bool {
        let first = self.lanes.get(&point.lane).and_then(|lane| lane.batches.front());
        first.is_some_and(|batch| batch.gate <= point.gate)
    }

    /// Drops the batches whose gates are open, by whatever means.
    pub(super) fn sweep(&mut self) {
        self.held.retain(|key| {
            let Some(lane) = self.lanes.get_mut(key) else { return false };
            let Some(track) = lane.track else { return false };
            let opened = track.opened();
            while lane.batches.front().is_some_and(|batch| batch.gate <= opened) {
                let expired = lane.batches.pop_front().filter(|b| b.gate <= track.last_expired());
                self.awaited.extend(expired.into_iter().flat_map(|batch| batch.callbacks));
            }
            let held = !lane.batches.is_empty();
            if !held && lane.destroyed {
                self.lanes.remove(key);
                self.contexts.entry(key.context).or_default().spare_tracks.push(track);
            }
            held
        });
    }

    /// The end of a stream, for now.
    pub fn end(&self, key: LaneKey) -> Option<Point> {
        self.lanes.get(&key).map(Lane::end)
    }

    /// The end of a stream, for something that may wait for it.
    pub fn seal(&mut self, key: LaneKey) -> Option<Point> {
        self.lanes.get_mut(&key).map(Lane::seal)
    }

    /// Makes the last batch of a stream wait for `point`, as the driver turned out to do.
    pub fn add_dependency(&mut self, key: LaneKey, point: Point) {
        if point.lane != key && self.holds(point) {
            let last = self.lanes.get_mut(&key).and_then(|lane| lane.batches.back_mut());
            last.into_iter().for_each(|batch| batch.after.push(point));
            self.seal(point.lane);
        }
    }

    /// Notes a new event. A shared one is seen by other processes.
    pub fn create_event(&mut self, event: u64, shared: bool) {
        self.events.insert(event, Event { shared, ..Event::default() });
    }

    /// Forgets an event. Streams that wait for it go on waiting.
    pub fn destroy_event(&mut self, event: u64) {
        self.events.remove(&event);
    }

    /// Notes that an event now stands for `point`. True if its waiter may be in another process,
    /// so that the work before it must not stay held.
    pub fn record(&mut self, event: u64, point: Option<Point>) -> bool {
        let event = self.events.entry(event).or_default();
        *event = Event { point, shared: event.shared, polled: false };
        event.shared
    }

    /// Makes `operation` wait for `event`.
    pub fn add_wait(&self, operation: &mut Operation, event: u64) {
        if let Some(event) = self.events.get(&event) {
            operation.after.extend(event.point);
            operation.is_work |= event.shared;
        }
    }

    /// Notes that a stream is about to be destroyed. Its held work stays held. Returns a progress
    /// mark to enqueue first, as the driver can't be asked about it afterwards.
    pub fn destroy_stream(&mut self, stream: Stream) -> Option<(&'static Track, u32)> {
        self.sweep();
        let is_tied = !self.seal_ties(stream).is_empty();
        let lane = self.lanes.get_mut(&stream.key)?;
        lane.destroyed = true;
        if lane.worked > lane.waited {
            let context = self.contexts.entry(stream.key.context).or_default();
            context.orphaned = context.orphaned.max(lane.worked);
        }
        let Some(batch) = lane.batches.back_mut() else {
            let track = self.lanes.remove(&stream.key)?.track?;
            self.equip(stream.key.context, track);
            return None;
        };
        batch.marked = !is_tied;
        Some((lane.track?, batch.last as u32)).filter(|_| batch.marked)
    }

    /// Notes that a thread has ended, and with it the per-thread stream `id` of each context.
    pub fn end_thread(&mut self, id: u64) {
        for context in self.contexts() {
            // Such a stream has its marks already.
            self.stream(LaneKey { context, id }).map(|stream| self.destroy_stream(stream));
        }
    }

    /// Forgets a context that is gone, with its streams and tracks.
    pub fn end_context(&mut self, context: u64) {
        self.lanes.retain(|key, _| key.context != context);
        self.held.retain(|key| key.context != context);
        self.events.retain(|_, event| event.point.is_none_or(|p| p.lane.context != context));
        self.contexts.remove(&context);
    }

    /// The contexts that have had work.
    pub fn contexts(&self) -> Vec<u64> {
        self.contexts.keys().copied().collect()
    }
}
