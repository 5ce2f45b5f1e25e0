//! What the shim remembers of the program's streams, captures and execs, for faults to come.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use cufault_api::{ContextArg, Role, Symbol};
use cufault_injector::{StreamName, uses_its_stream};

use crate::call::Call;
use crate::driver::{self, LEGACY, PER_THREAD};
use crate::system::{PerProcess, lock};
use crate::{act, door, gates, lazy, limit};

static BOOKS: PerProcess<Books> = PerProcess::new();

#[derive(Default)]
struct Books {
    stream_numbers: Mutex<StreamNumbers>,
    /// The streams on which captures began, each with the thread for a per-thread one.
    origins: Mutex<BTreeSet<(u64, usize)>>,
    /// Those, and the captures that are about to begin.
    captures: AtomicUsize,
    /// Each exec's nodes in its definition, sorted.
    execs: Mutex<BTreeMap<u64, Vec<u64>>>,
    /// How often the program has retained each device's primary context.
    retains: Mutex<BTreeMap<u64, u32>>,
}

/// The streams that one test has used. A warm worker runs a test many times, and frameworks deal
/// streams from pools, so only the order of use is the same in every run.
#[derive(Default)]
struct StreamNumbers {
    epoch: (u64, u64),
    used: u32,
    by_handle: BTreeMap<u64, u32>,
}

/// The name of the call's stream, which gets its number if this is its first use.
pub fn stream_name(call: &Call, handle: u64) -> StreamName {
    match handle {
        LEGACY => return StreamName::Legacy,
        PER_THREAD => return StreamName::PerThread,
        _ => {}
    }
    let epoch = call.armed().epoch;
    let numbers = &mut *lock(&BOOKS.get().stream_numbers);
    if numbers.epoch != epoch {
        *numbers = StreamNumbers { epoch, ..StreamNumbers::default() };
    }
    if uses_its_stream(call.meaning().role) && !numbers.by_handle.contains_key(&handle) {
        numbers.used = numbers.used.saturating_add(1);
        numbers.by_handle.insert(handle, numbers.used);
    }
    StreamName::Created(numbers.by_handle.get(&handle).copied().unwrap_or(0))
}

/// Whether any thread is capturing.
pub fn any_capture() -> bool {
    BOOKS.get().captures.load(SeqCst) > 0
}

/// The execs that were made from the definition that holds `node`.
pub fn execs_with(node: u64) -> Vec<u64> {
    let execs = lock(&BOOKS.get().execs);
    execs.iter().filter(|(_, nodes)| nodes.binary_search(&node).is_ok()).map(|(e, _)| *e).collect()
}

/// Makes the call by `invoke`, and takes note of what it did.
pub fn keep(call: &Call, invoke: impl FnOnce() -> u64) -> u64 {
    let books = BOOKS.get();
    let role = call.meaning().role;
    match role {
        Role::BeginCapture | Role::EndCapture | Role::StreamDestroy => {
            return books.capture(call, invoke);
        }
        Role::ContextEnd(context) => return books.end_context(call, context, invoke),
        Role::ExecDestroy { exec } => _ = lock(&books.execs).remove(&call.value(exec)),
        _ => {}
    }
    let result = invoke();
    match role {
        _ if result != 0 => {}
        Role::LookUp { .. } => return door::look_up::rewrite(call).into(),
        Role::StreamCreate { stream } => {
            // The driver reuses handles.
            call.output(stream).map(|made| lock(&books.stream_numbers).by_handle.remove(&made));
        }
        Role::Instantiate { exec, graph } => {
            let mut nodes = driver::nodes_of(call.value(graph));
            nodes.sort_unstable();
            lock(&books.execs).extend(call.output(exec).map(|exec| (exec, nodes)));
        }
        Role::ContextStart { device, primary: true } => {
            *lock(&books.retains).entry(call.value(device)).or_default() += 1;
        }
        _ => {}
    }
    result
}

impl Books {
    fn capture(&self, call: &Call, invoke: impl FnOnce() -> u64) -> u64 {
        let Some(stream) = call.stream_handle() else { return invoke() };
        let origin = (stream, if stream == PER_THREAD { call.thread.serial } else { 0 });
        let role = call.meaning().role;
        if role == Role::BeginCapture {
            self.captures.fetch_add(1, SeqCst);
        }
        let result = invoke();
        let over = match role {
            Role::BeginCapture => result != 0 || !lock(&self.origins).insert(origin),
            // An end that fails may or may not have ended the capture.
            Role::EndCapture if result != 0 && driver::is_capturing(stream) => false,
            _ => lock(&self.origins).remove(&origin),
        };
        if over {
            self.captures.fetch_sub(1, SeqCst);
        }
        result
    }

    fn end_context(&self, call: &Call, named: ContextArg, invoke: impl FnOnce() -> u64) -> u64 {
        let context = match named {
            ContextArg::Handle(context) => Some(call.value(context)),
            ContextArg::Primary(device) if self.stays_retained(call, call.value(device)) => None,
            ContextArg::Primary(device) => driver::primary_context(call.value(device)),
        };
        let Some(context) = context else { return invoke() };
        lazy::wait_for_context(call, context, || gates::open_context(context));
        let result = invoke();
        let gone = match named {
            ContextArg::Handle(_) => result == 0,
            ContextArg::Primary(device) => !driver::primary_is_active(call.value(device)),
        };
        if gone {
            lazy::forget_context(context);
            gates::forget_context(context);
            limit::forget_context(context);
            act::forget_context(context);
        }
        result
    }

    /// Whether this is a release that is known not to be the last.
    fn stays_retained(&self, call: &Call, device: u64) -> bool {
        const RELEASE: Symbol = Symbol::named("cuDevicePrimaryCtxRelease");
        if call.symbol.base() != RELEASE.base() {
            return false;
        }
        let mut retains = lock(&self.retains);
        let count = retains.entry(device).or_default();
        *count = count.saturating_sub(1);
        *count > 0
    }
}
