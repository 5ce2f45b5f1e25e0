//! Letting held work run, one step at a time.
//!
//! Opening two gates at once would leave their order to the hardware. So a step opens one run of
//! batches whose dependencies are all open, and the shim waits for it before the next.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::lane::{Batch, Kind, Lane, LaneKey, Point, Stream};
use super::{Ledger, Order, Track};

/// What to let run: each goal in turn, with all that it waits for.
#[derive(Debug, Default)]
pub struct Schedule {
    /// The last goal first.
    goals: Vec<Point>,
    order: Order,
    /// Whether even the last step is to be waited for.
    to_the_end: bool,
}

impl Schedule {
    /// A schedule for just these points.
    pub fn of(goals: Vec<Point>) -> Self {
        Self { goals, order: Order::OnlyNeeded, to_the_end: false }
    }

    /// The same, with a [`Progress`] for its last step too.
    pub fn to_the_end(self) -> Self {
        Self { to_the_end: true, ..self }
    }

    /// Whether it lets nothing run.
    pub fn is_empty(&self) -> bool {
        self.goals.is_empty()
    }
}

/// How to tell that opened work is done.
#[derive(Clone, Copy)]
pub enum Progress {
    /// The device writes this mark.
    Mark(&'static Track, u32),
    /// By asking the driver, while [`Ledger::can_ask`] allows.
    Ask(Stream),
    /// There is no way.
    Unknown,
}

/// Gates that were just opened.
pub struct Step {
    /// Their stream.
    pub lane: LaneKey,
    /// Their batches.
    pub batches: Vec<u64>,
    /// How to wait for them, if anything depends on that.
    pub progress: Option<Progress>,
    /// Older held copies that may stand before them in a hardware queue.
    pub rivals: Vec<Point>,
}

impl Ledger {
    fn rank(&self, point: Point, order: Order) -> u64 {
        order.rank(self.lanes[&point.lane].up_to(point.gate), self.test_start)
    }

    /// Lets all of `goals` run, by rank.
    pub(super) fn schedule_all(&self, mut goals: Vec<Point>, order: Order) -> Schedule {
        goals.sort_by_key(|point| self.rank(*point, order));
        Schedule { goals, order, to_the_end: false }
    }

    /// Lets `needed` run, and before it the other held streams that rank higher.
    pub(super) fn schedule_with_others(&self, needed: Vec<Point>, order: Order) -> Schedule {
        let mut schedule = self.schedule_all(needed, order);
        let bar = schedule.goals.last().map(|point| self.rank(*point, order));
        if let Some(bar) = bar.filter(|_| order != Order::OnlyNeeded) {
            let is_needed = |key: &LaneKey| schedule.goals.iter().any(|point| point.lane == *key);
            let others =
                self.held.iter().filter(|key| !is_needed(key)).map(|key| self.lanes[key].end());
            let ahead = others.filter(|point| self.rank(*point, order) > bar).collect();
            let ahead = self.schedule_all(ahead, order).goals;
            schedule.goals.extend(ahead);
        }
        schedule
    }

    /// Opens the next gates of `schedule`; none when it is done.
    pub fn step(&mut self, schedule: &mut Schedule) -> Option<Step> {
        self.sweep();
        let limits = loop {
            let limits = self.closure(*schedule.goals.last()?);
            if !limits.is_empty() {
                break limits;
            }
            schedule.goals.pop();
        };
        let runs = limits
            .iter()
            .map(|(key, limit)| (&self.lanes[key], self.runnable(key, *limit, schedule.order)));
        let (lane, run) = runs.max_by_key(|(lane, run)| {
            // Dependencies are on older work, so some run is never empty. If that ever failed,
            // the oldest batch is the one to open.
            let oldest = Reverse(lane.batches.front().map(|batch| batch.first));
            (!run.is_empty(), schedule.order.rank(run.iter().copied(), self.test_start), oldest)
        })?;
        let run = if run.is_empty() { lane.batches.front().into_iter().collect() } else { run };
        let (key, last) = (lane.stream.key, *run.last()?);
        let rivals = self.rivals(key, &run);
        let batches = run.iter().map(|batch| batch.first).collect();
        let progress = progress(lane, last);
        let waits_on_memory = run.iter().any(|batch| batch.waits_on_memory);
        lane.track?.open(last.gate);

        self.sweep();
        if waits_on_memory {
            // It may not finish until another stream has written there, so those open next.
            schedule.goals.extend(self.held_beside(key));
            return Some(Step { lane: key, batches, progress: None, rivals });
        }
        let goes_on_elsewhere =
            schedule.goals.iter().any(|goal| self.closure(*goal).keys().any(|other| *other != key))
                || limits.len() > 1;
        let progress =
            (goes_on_elsewhere || !rivals.is_empty() || schedule.to_the_end).then_some(progress);
        Some(Step { lane: key, batches, progress, rivals })
    }

    /// Opens all that `schedule` names at once, and returns the batches.
    pub fn open_all(&mut self, schedule: Schedule) -> Vec<u64> {
        self.sweep();
        let mut batches = Vec::new();
        for goal in schedule.goals {
            for (key, limit) in self.closure(goal) {
                let lane = &self.lanes[&key];
                batches.extend(lane.up_to(limit).map(|batch| batch.first));
                lane.track.inspect(|track| track.open(limit));
            }
            self.sweep();
        }
        batches.sort_unstable();
        batches
    }

    /// Notes that `step` did not finish while its rivals were held, and lets those run.
    pub fn yield_to_rivals(&mut self, step: Step) -> Vec<u64> {
        for rival in &step.rivals {
            self.sharing.extend([(step.lane, rival.lane), (rival.lane, step.lane)]);
        }
        self.open_all(Schedule::of(step.rivals))
    }

    /// Whether the driver's answer about `stream` would be about opened work alone.
    pub fn can_ask(&self, stream: Stream) -> bool {
        let covers = |key: &LaneKey| {
            let tied =
                stream.kind == Kind::Legacy && stream.kind.follows(self.lanes[key].stream.kind);
            *key == stream.key || tied && key.context == stream.key.context
        };
        self.stream(stream.key).is_some() && !self.held.iter().any(covers)
    }

    /// For each stream, the last gate that must open before `goal` can be reached.
    pub(super) fn closure(&self, goal: Point) -> BTreeMap<LaneKey, u32> {
        let mut limits = BTreeMap::new();
        let mut open = vec![goal];
        while let Some(point) = open.pop() {
            let seen = limits.get(&point.lane).copied().unwrap_or(0);
            if point.gate <= seen || !self.holds(point) {
                continue;
            }
            limits.insert(point.lane, point.gate);
            for batch in self.lanes[&point.lane].up_to(point.gate).filter(|batch| batch.gate > seen)
            {
                open.extend(&batch.after);
                if batch.waits_on_memory {
                    open.extend(self.held_beside(point.lane));
                }
            }
        }
        limits
    }

    /// The ends of the other held streams.
    fn held_beside(&self, key: LaneKey) -> impl Iterator<Item = Point> {
        self.held.iter().filter(move |other| **other != key).map(|other| self.lanes[other].end())
    }

    /// A stream's first batches that wait for nothing held elsewhere.
    fn runnable(&self, key: &LaneKey, limit: u32, order: Order) -> Vec<&Batch> {
        let most = if matches!(order, Order::Random(_)) { 1 } else { usize::MAX };
        let free = |batch: &&Batch| !batch.after.iter().any(|point| self.holds(*point));
        self.lanes[key].up_to(limit).take_while(free).take(most).collect()
    }

    /// Streams share four copy queues, so a held copy may hold a later one on another stream.
    fn rivals(&self, key: LaneKey, run: &[&Batch]) -> Vec<Point> {
        let Some(copy) = run.iter().rfind(|batch| batch.copies) else { return Vec::new() };
        let others =
            self.held.iter().filter(|other| **other != key && other.context == key.context);
        others
            .filter_map(|other| {
                let lane = &self.lanes[other];
                let batch =
                    lane.batches.iter().rfind(|batch| batch.copies && batch.first < copy.last)?;
                Some(Point { gate: batch.gate, ..lane.end() })
            })
            .collect()
    }
}

fn progress(lane: &Lane, last: &Batch) -> Progress {
    match lane.track {
        Some(track) if last.marked => Progress::Mark(track, last.last as u32),
        _ if lane.destroyed => Progress::Unknown,
        _ => Progress::Ask(lane.stream),
    }
}
