//! An exact count of calls that threads can share without fighting over one cache line.
//!
//! Each call takes the next ticket, and only some tickets fire. While the next of those is far
//! off, a thread leases a run of quiet tickets and uses them alone. A firing ticket is handed out
//! only when every lease is used up or recalled, so the Nth call is the Nth however threads mix.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use crossbeam_utils::CachePadded;
use once_cell::race::OnceBox;

/// How many threads can count at once without sharing a cache line.
pub const STRIPES: usize = 64;

/// The state's low bits count tickets handed out or leased; its high bits count open leases.
const ONE_LEASE: u64 = 1 << 48;
pub(crate) const MOST_TICKETS: u64 = ONE_LEASE;
const LONGEST_LEASE: u64 = 4096;
const SHORTEST_LEASE: u64 = 8;
/// A lease takes this fraction of the quiet run, which leaves some for other threads.
const SHARES: u64 = 16;

/// What a schedule answers when no later ticket fires.
pub(crate) const NEVER: u64 = u64::MAX;

/// How many quiet tickets a stripe of threads has left.
#[derive(Default)]
pub struct Lease(AtomicU64);

impl Lease {
    /// Counts one quiet call. If this gives false, nothing was counted: ask the rule.
    #[inline]
    pub fn take(&self) -> bool {
        let left = self.0.load(Relaxed);
        // The last ticket closes the lease, which is the counter's business.
        left > MOST_TICKETS
            || left > 1 && self.0.compare_exchange(left, left - 1, Relaxed, Relaxed).is_ok()
    }
}

#[derive(Default)]
pub(crate) struct Counter {
    state: AtomicU64,
    /// No ticket between the last that fired and this one fires.
    upcoming: AtomicU64,
    leases: OnceBox<[CachePadded<Lease>; STRIPES]>,
}

impl Counter {
    /// Counts one call, and returns its ticket (from 1) if that fires.
    ///
    /// `schedule(from)` is the first ticket from `from` on that fires.
    #[inline]
    pub fn tick(&self, stripe: usize, schedule: impl Fn(u64) -> u64) -> Option<u64> {
        if let Some(leases) = self.leases.get() {
            let Lease(lease) = &*leases[stripe % STRIPES];
            let left = lease.load(Relaxed);
            if left > 0 && lease.compare_exchange(left, left - 1, Relaxed, Relaxed).is_ok() {
                if left == 1 {
                    self.state.fetch_sub(ONE_LEASE, AcqRel);
                }
                return None;
            }
        }
        if self.upcoming.load(Relaxed) == NEVER {
            // No count matters any more.
            self.leases.get().inspect(|leases| leases[stripe % STRIPES].0.store(NEVER, Relaxed));
            return None;
        }
        self.take_shared(stripe, &schedule)
    }

    pub fn lease(&self, stripe: usize) -> &Lease {
        let new = || Box::new(std::array::from_fn(|_| CachePadded::default()));
        &self.leases.get_or_init(new)[stripe % STRIPES]
    }

    #[inline(never)]
    fn take_shared(&self, stripe: usize, schedule: &dyn Fn(u64) -> u64) -> Option<u64> {
        loop {
            let state = self.state.load(Acquire);
            let ticket = state % ONE_LEASE + 1;
            let mut upcoming = self.upcoming.load(Acquire);
            if upcoming < ticket {
                upcoming = schedule(ticket);
                self.upcoming.fetch_max(upcoming, AcqRel);
            }
            if upcoming == NEVER {
                return None;
            }
            let fires = upcoming == ticket;
            if fires && state >= ONE_LEASE {
                self.recall();
                continue;
            }
            let lease = Some(((upcoming - ticket) / SHARES).min(LONGEST_LEASE))
                .filter(|&length| length >= SHORTEST_LEASE);
            let next = state + 1 + lease.map_or(0, |length| length + ONE_LEASE);
            if self.state.compare_exchange_weak(state, next, AcqRel, Relaxed).is_ok() {
                lease.inspect(|&length| self.grant(stripe, length));
                return fires.then_some(ticket);
            }
        }
    }

    fn grant(&self, stripe: usize, length: u64) {
        // Another thread on the same stripe may have been quicker.
        if self.lease(stripe).0.compare_exchange(0, length, AcqRel, Relaxed).is_err() {
            self.state.fetch_sub(ONE_LEASE + length, AcqRel);
        }
    }

    fn recall(&self) {
        for lease in self.leases.get().into_iter().flatten() {
            let unused = if lease.0.load(Relaxed) > 0 { lease.0.swap(0, AcqRel) } else { 0 };
            // A longer one was made up after the last firing.
            if (1..=LONGEST_LEASE).contains(&unused) {
                self.state.fetch_sub(ONE_LEASE + unused, AcqRel);
            }
        }
        if self.state.load(Acquire) >= ONE_LEASE {
            // A thread is between two steps of opening or closing its lease.
            std::thread::yield_now();
        }
    }
}
