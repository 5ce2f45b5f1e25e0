//! A run of gates that share one word of memory which the device can see.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

use cufault_api::Symbol;

/// How many of a track's gates can be closed at once.
const CAPACITY: usize = 256;

/// Gate N waits until the track's word is at least N, so gates open in order, each by one store.
///
/// It is all atomics: the thread that opens overdue gates takes no lock, because the thread that
/// holds one may be stuck in the driver behind those very gates.
pub struct Track {
    /// The last gate opened, and the last progress mark that the device wrote.
    words: &'static [AtomicU32; 2],
    address: u64,
    issued: AtomicU32,
    last_expired: AtomicU32,
    /// On the heap from the start: the thread that makes a track may have a small stack.
    gates: Box<[Slot]>,
}

#[derive(Default)]
struct Slot {
    deadline: AtomicU64,
    batch: AtomicU64,
    symbol: AtomicU32,
}

/// A gate that opened because its time was up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Expired {
    /// The batch behind it.
    pub batch: u64,
    /// The call that closed it.
    pub symbol: Symbol,
}

impl Track {
    /// A track on two zeroed words, which the device sees at `address`.
    pub fn new(words: &'static [AtomicU32; 2], address: u64) -> Self {
        let gates = (0..CAPACITY).map(|_| Slot::default()).collect();
        Self { words, address, issued: 0.into(), last_expired: 0.into(), gates }
    }

    /// The device address that gates wait on.
    pub fn gate_address(&self) -> u64 {
        self.address
    }

    /// The device address to which progress marks are written.
    pub fn mark_address(&self) -> u64 {
        self.address + 4
    }

    fn slot(&self, gate: u32) -> &Slot {
        &self.gates[gate as usize % CAPACITY]
    }

    /// Whether a gate that opens at `deadline` can follow those that are closed.
    pub fn has_room(&self, deadline: u64) -> bool {
        let (issued, opened) = (self.issued(), self.opened());
        let in_order = issued == opened || self.slot(issued).deadline.load(Relaxed) <= deadline;
        // The device compares as signed numbers.
        in_order && issued < i32::MAX as u32 && ((issued - opened) as usize) < CAPACITY
    }

    /// Adds a closed gate and returns its number. One thread at a time.
    pub fn close(&self, deadline: u64, batch: u64, symbol: Symbol) -> u32 {
        let gate = self.issued() + 1;
        let slot = self.slot(gate);
        slot.deadline.store(deadline, Relaxed);
        slot.batch.store(batch, Relaxed);
        slot.symbol.store(symbol.index() as u32, Relaxed);
        self.issued.store(gate, std::sync::atomic::Ordering::SeqCst);
        gate
    }

    /// The last gate added.
    pub fn issued(&self) -> u32 {
        self.issued.load(std::sync::atomic::Ordering::SeqCst)
    }

    /// The last gate opened.
    pub fn opened(&self) -> u32 {
        self.words[0].load(Acquire)
    }

    /// Opens every gate up to `gate`.
    pub fn open(&self, gate: u32) {
        self.words[0].fetch_max(gate, AcqRel);
    }

    /// The last gate that expired.
    pub fn last_expired(&self) -> u32 {
        self.last_expired.load(Acquire)
    }

    /// Whether the device has written `mark`, or a later one.
    pub fn reached(&self, mark: u32) -> bool {
        self.words[1].load(Acquire).wrapping_sub(mark) as i32 >= 0
    }

    /// When the first closed gate is due.
    pub fn next_deadline(&self) -> Option<u64> {
        let opened = self.opened();
        (opened < self.issued()).then(|| self.slot(opened + 1).deadline.load(Relaxed))
    }

    /// Opens the gates that are due at `now`, and describes the first of them.
    pub fn expire(&self, now: u64) -> Option<Expired> {
        let mut first = None;
        loop {
            let gate = self.opened() + 1;
            let slot = self.slot(gate);
            if gate > self.issued() || slot.deadline.load(Relaxed) > now {
                return first;
            }
            let symbol = Symbol::from_index(slot.symbol.load(Relaxed) as usize)?;
            let expired = Expired { batch: slot.batch.load(Relaxed), symbol };
            self.last_expired.store(gate, Release);
            if self.words[0].compare_exchange(gate - 1, gate, AcqRel, Relaxed).is_ok() {
                first = first.or(Some(expired));
            }
        }
    }
}
