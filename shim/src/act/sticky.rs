//! `sticky`: contexts that the program takes for dead.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use cufault_api::Role;

use crate::call::Call;
use crate::system::{PerProcess, lock};
use crate::{driver, state};

static DEAD: PerProcess<Dead> = PerProcess::new();

#[derive(Default)]
struct Dead {
    /// The first error, or 0. After a real fault, the process can make no working context.
    first: AtomicU32,
    contexts: Mutex<BTreeMap<u64, u32>>,
}

pub fn any_dead_context() -> bool {
    DEAD.get().first.load(Relaxed) != 0
}

fn context_of(call: &Call) -> Option<u64> {
    match (call.meaning().role, call.stream_handle()) {
        (Role::ContextSync { context: Some(named) }, _) if call.value(named) != 0 => {
            Some(call.value(named))
        }
        (_, Some(stream)) => driver::context_of(stream),
        _ => driver::current_context(),
    }
}

pub fn kill_context(call: &Call, code: u32) {
    let dead = DEAD.get();
    lock(&dead.contexts).extend(context_of(call).map(|context| (context, code)));
    let _ = dead.first.compare_exchange(0, code, Relaxed, Relaxed);
    state::changed();
}

pub fn forget_context(context: u64) {
    lock(&DEAD.get().contexts).remove(&context);
}

/// What the call returns because of an earlier `sticky`, if anything.
pub fn refusal(call: &Call) -> Option<u32> {
    let dead = DEAD.get();
    let first = Some(dead.first.load(Relaxed)).filter(|code| *code != 0)?;
    match call.meaning().role {
        Role::ContextStart { device, primary } => {
            (!primary || !driver::primary_is_active(call.value(device))).then_some(first)
        }
        _ if !call.meaning().needs_context => None,
        role => match context_of(call) {
            Some(context) => lock(&dead.contexts).get(&context).copied(),
            // An event knows its own context, so these work in a thread that has none.
            None => {
                matches!(role, Role::EventQuery { .. } | Role::EventSync { .. }).then_some(first)
            }
        },
    }
}
