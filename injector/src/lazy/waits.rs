//! The host's waits and queries: what each needs, and what it proves to be done.
//!
//! `inert` comes from this record alone. Asking the GPU would make it a matter of timing.

use super::lane::{Kind, Lane, Point, Stream};
use super::{Ledger, Order, Schedule};

/// What the host waits for, or asks about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// A stream's work.
    Stream(Stream),
    /// New work on a stream: also the streams that this would wait for without any event.
    TurnOn(Stream),
    /// The work before an event's last record.
    Event(u64),
    /// A context's work.
    Context(u64),
    /// All work.
    Everything,
}

impl Target {
    /// Whether new work on `stream` could keep a thread that waits for this from returning.
    pub(super) fn includes(&self, stream: Stream) -> bool {
        match *self {
            Self::Stream(own) | Self::TurnOn(own) => {
                let tied = own.key.context == stream.key.context && own.kind.follows(stream.kind);
                own.key == stream.key || tied
            }
            Self::Event(_) => false,
            Self::Context(context) => context == stream.key.context,
            Self::Everything => true,
        }
    }
}

/// A wait in progress. Hand it back to [`Ledger::end_wait`].
#[derive(Debug)]
#[must_use]
pub struct Waiter {
    target: Target,
    began: u64,
    /// For an event: what it stood for when the wait began.
    point: Option<Point>,
}

impl Ledger {
    /// Starts a wait, and says what to let run for it. Until it ends, work that other threads add
    /// to its target is not held.
    pub fn begin_wait(&mut self, target: Target, order: Order) -> (Waiter, Schedule) {
        self.sweep();
        let needed = self.held_for(target);
        let schedule = match target {
            Target::Context(_) | Target::Everything => self.schedule_all(needed, order),
            _ => self.schedule_with_others(needed, order),
        };
        (self.waiter(target), schedule)
    }

    /// Starts a query. The first about held work is answered "not ready"; a second lets it run.
    pub fn begin_query(&mut self, target: Target, order: Order) -> (Waiter, Schedule) {
        self.sweep();
        let needed = self.held_for(target);
        let polled = match target {
            Target::Event(event) => self.events.get_mut(&event).map(|event| &mut event.polled),
            Target::Stream(stream) => {
                Some(&mut self.lanes.entry(stream.key).or_insert_with(|| Lane::new(stream)).polled)
            }
            _ => None,
        };
        let again = polled.is_none_or(|polled| std::mem::replace(polled, !needed.is_empty()));
        let schedule =
            if again { self.schedule_with_others(needed, order) } else { Schedule::default() };
        (self.waiter(target), schedule)
    }

    fn waiter(&mut self, target: Target) -> Waiter {
        self.waiters.push(target);
        let point = match target {
            Target::Event(event) => self.event_point(event),
            _ => None,
        };
        Waiter { target, began: self.clock, point }
    }

    /// Ends a wait or a query. `done` says that the driver reported the work complete.
    pub fn end_wait(&mut self, waiter: Waiter, done: bool) {
        let Waiter { target, began, point } = waiter;
        if let Some(index) = self.waiters.iter().position(|other| *other == target) {
            self.waiters.swap_remove(index);
        }
        let mut complete: Vec<Point> = match target {
            _ if !done => Vec::new(),
            Target::Stream(stream) | Target::TurnOn(stream) => {
                let lanes = self.covered_by(stream, matches!(target, Target::TurnOn(_)));
                lanes.map(|lane| Point { time: began, ..lane.end() }).collect()
            }
            Target::Event(event) => {
                // Its stream may be gone, and so unable to remember this wait.
                if let Some(event) = self.events.get_mut(&event).filter(|it| it.point == point) {
                    event.point = None;
                }
                point.into_iter().collect()
            }
            Target::Context(context) => {
                self.contexts.entry(context).or_default().waited = began;
                Vec::new()
            }
            Target::Everything => Vec::new(),
        };
        while let Some(point) = complete.pop() {
            let Some(lane) = self.lanes.get_mut(&point.lane).filter(|_| !point.inside) else {
                continue;
            };
            lane.waited = lane.waited.max(point.time);
            let passed = lane.upstream.iter().take_while(|(time, _)| *time <= point.time).count();
            complete.extend(lane.upstream.drain(..passed).map(|(_, point)| point));
        }
    }

    /// Notes that the driver has taken the work that was last entered on `stream`. Another thread's
    /// wait that began in between may not have covered it.
    pub fn enqueued(&mut self, stream: Stream) {
        let passed = self.end(stream.key).is_some_and(|end| !self.is_pending(end));
        if let Some(lane) = self.lanes.get_mut(&stream.key)
            && (passed || !self.waiters.is_empty())
        {
            self.clock += 1;
            lane.worked = self.clock;
        }
    }

    /// Whether a wait for `target` provably has nothing to wait for.
    pub fn is_idle(&self, target: Target) -> bool {
        match target {
            Target::Stream(stream) | Target::TurnOn(stream) => {
                let mut lanes = self.covered_by(stream, matches!(target, Target::TurnOn(_)));
                !lanes.any(|lane| self.is_pending(lane.end())) && !self.hides_work(stream)
            }
            Target::Event(event) => self.events.get(&event).is_some_and(|event| {
                !event.shared && event.point.is_none_or(|point| !self.is_pending(point))
            }),
            Target::Context(context) => {
                let mut lanes =
                    self.lanes.values().filter(|lane| lane.stream.key.context == context);
                !lanes.any(|lane| self.is_pending(lane.end())) && !self.has_orphans(context)
            }
            Target::Everything => false,
        }
    }

    /// Whether making `stream` wait for `event` provably changes nothing.
    pub fn needs_no_wait(&self, stream: Stream, event: u64) -> bool {
        let own = |event: &super::ledger::Event| {
            !event.shared && event.point.is_some_and(|point| point.lane == stream.key)
        };
        self.is_idle(Target::Event(event)) || self.events.get(&event).is_some_and(own)
    }

    /// Whether destroyed streams may have left work in `context`.
    fn has_orphans(&self, context: u64) -> bool {
        self.contexts.get(&context).is_some_and(|context| context.orphaned > context.waited)
    }

    /// Whether `stream` may be tied to work that destroyed streams left.
    fn hides_work(&self, stream: Stream) -> bool {
        stream.kind == Kind::Legacy && self.has_orphans(stream.key.context)
    }

    pub(super) fn is_pending(&self, point: Point) -> bool {
        let lane = self.lanes.get(&point.lane).map_or(0, |lane| lane.waited);
        let context = self.contexts.get(&point.lane.context).map_or(0, |context| context.waited);
        point.time > lane.max(context)
    }

    /// Whether new work on `stream` would wait for work on others that may not be done.
    pub(super) fn ties_are_pending(&self, stream: Stream) -> bool {
        let mut others = self.covered_by(stream, true).filter(|lane| lane.stream.key != stream.key);
        others.any(|lane| self.is_pending(lane.end())) || self.hides_work(stream)
    }

    /// The lanes that a wait for `stream` covers. One for the legacy stream covers the blocking
    /// streams; one for a blocking stream covers the legacy stream only through new work.
    fn covered_by(&self, stream: Stream, with_new_work: bool) -> impl Iterator<Item = &Lane> {
        let key = stream.key;
        let tied = stream.kind == Kind::Legacy || with_new_work && stream.kind != Kind::NonBlocking;
        let (first, last) = if tied { (0, u64::MAX) } else { (key.id, key.id) };
        let lanes = self
            .lanes
            .range(super::LaneKey { id: first, ..key }..=super::LaneKey { id: last, ..key });
        lanes
            .map(|(_, lane)| lane)
            .filter(move |lane| lane.stream.key == key || stream.kind.follows(lane.stream.kind))
    }

    fn event_point(&self, event: u64) -> Option<Point> {
        self.events.get(&event)?.point
    }

    /// The held work that `target` stands for, without what that in turn waits for.
    fn held_for(&mut self, target: Target) -> Vec<Point> {
        let held = || self.held.iter().map(|key| &self.lanes[key]);
        let mut points: Vec<Point> = match target {
            Target::Stream(stream) => self.covered_by(stream, false).map(Lane::end).collect(),
            Target::TurnOn(stream) => {
                let own = self.lanes.get(&stream.key).map(Lane::end);
                self.seal_ties(stream).into_iter().chain(own).collect()
            }
            Target::Event(event) => self.event_point(event).into_iter().collect(),
            Target::Context(context) => {
                held().filter(|lane| lane.stream.key.context == context).map(Lane::end).collect()
            }
            Target::Everything => held().map(Lane::end).collect(),
        };
        points.retain(|point| self.holds(*point));
        points
    }
}
