//! The path that every hooked call takes.

use std::ptr::NonNull;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use cufault_api::cuda::CUDA_ERROR_NOT_FOUND;
use cufault_api::{Library, Symbol};
use cufault_injector::Lease;
use cufault_injector::{
    Circumstances, StreamFilter, bears_on_free_memory, is_bookkeeping, uses_its_stream,
};

use crate::act::{self, Match};
use crate::call::{Call, RETURNS_TEXT};
use crate::door::{Entrance, Next, Saved};
use crate::state::{Armed, Thread, hooks};
use crate::watch;

const NVML_ERROR_FUNCTION_NOT_FOUND: u32 = 13;

/// What must happen to the calls of one symbol, under the orders in force.
#[derive(Clone, Copy)]
pub struct Route {
    counted: bool,
    named: bool,
    /// Whether a fault goes by the order in which streams are first used.
    numbered: bool,
    /// Whether the shim must see the call return, even if no fault fires.
    attended: bool,
}

impl Route {
    #[cold]
    fn of(symbol: Symbol, armed: &Armed) -> Self {
        let hooked = hooks::contains(symbol);
        let attended = || {
            hooks::follow_work() && symbol.library() == Library::Cuda && !symbol.is_getter()
                || is_bookkeeping(symbol.meaning().role)
                || watch::attends(symbol, armed)
                || armed.orders.memory_limit.is_some() && bears_on_free_memory(symbol)
                || act::any_dead_context() && symbol.needs_context()
        };
        // A number means the same in every phase, and to the explanation that gave it.
        let in_force = armed.rules.iter().map(|armed| &armed.rule.fault);
        let numbers = armed.orders.watch.explain
            || (armed.orders.faults.iter().chain(in_force))
                .any(|fault| matches!(fault.filters.stream, Some(StreamFilter::Created(_))));
        Self {
            counted: hooked && armed.orders.watch.counts,
            named: armed.rules.iter().any(|rule| rule.acts_on(symbol)),
            numbered: uses_its_stream(symbol.meaning().role) && numbers,
            attended: hooked && attended(),
        }
    }
}

/// All that a call may need for the driver to have it, where that takes no look at the call.
#[derive(Clone, Copy, Default)]
pub enum Shortcut {
    #[default]
    None,
    Pass,
    /// One more in a counter that no other thread adds to.
    Count(&'static AtomicU64),
    /// A ticket from the only rule that names it, which the thread's orders keep alive.
    Take(NonNull<Lease>),
}

impl Shortcut {
    fn of(route: Route, call: &Call) -> Self {
        let armed = call.armed();
        let mut rules = armed.rules.iter().filter(|rule| rule.acts_on(call.symbol));
        match (route.counted, rules.next(), rules.next()) {
            _ if route.attended || route.numbered => Self::None,
            (false, None, _) => Self::Pass,
            (true, None, _) => watch::counter(call).map_or(Self::None, Self::Count),
            (false, Some(only), None) if only.is_for(call.thread) => only
                .rule
                .lease(call.thread.serial)
                .map_or(Self::None, |lease| Self::Take(lease.into())),
            _ => Self::None,
        }
    }

    /// Whether the call is done with.
    #[inline]
    fn take(self) -> bool {
        match self {
            Self::None => return false,
            Self::Pass => {}
            Self::Count(calls) => calls.store(calls.load(Relaxed).wrapping_add(1), Relaxed),
            // SAFETY: a thread's shortcuts are cleared before its orders are dropped.
            Self::Take(lease) => return unsafe { lease.as_ref() }.take(),
        }
        true
    }
}

pub extern "C" fn dispatch(saved: &Saved, entrance: Entrance) -> Next {
    if let Some(thread) = Thread::ready()
        && let Some(target) = entrance.known_target()
        && thread.memo(entrance.symbol()).shortcut.get().take()
    {
        return Next::jump(target);
    }
    consider(saved, entrance)
}

#[inline(never)]
extern "C" fn consider(saved: &Saved, entrance: Entrance) -> Next {
    let symbol = entrance.symbol();
    let Some(target) = entrance.target() else { return absent(symbol) };
    let Some(thread) = Thread::enter() else { return Next::jump(target) };
    let call = Call::new(symbol, target, saved, &thread);
    let memo = thread.memo(symbol);
    let known = memo.route.get();
    let route = known.unwrap_or_else(|| Route::of(symbol, &call.armed()));
    if route.counted {
        watch::count(&call);
    }
    if known.is_none() {
        memo.route.set(Some(route));
        memo.shortcut.set(Shortcut::of(route, &call));
    }
    if route.numbered {
        call.stream();
    }
    let mut matches = Vec::new();
    if route.named {
        for (index, armed) in call.armed().rules.iter().enumerate() {
            if armed.acts_on(symbol)
                && armed.is_for(&thread)
                && let Some(bits) = armed.rule.fires(&call)
            {
                matches.push(Match { index, bits });
            }
        }
    }
    if matches.is_empty() && !route.attended {
        return Next::jump(target);
    }
    Next::answer(act::carry_out(&call, &matches))
}

/// A weak reference, or a program that was linked against another driver, got here through the
/// shim's export alone.
#[cold]
fn absent(symbol: Symbol) -> Next {
    Next::answer(match symbol.library() {
        _ if symbol == RETURNS_TEXT => c"NVML is not loaded".as_ptr() as u64,
        Library::Cuda => CUDA_ERROR_NOT_FOUND.into(),
        Library::Nvml => NVML_ERROR_FUNCTION_NOT_FOUND.into(),
    })
}
