//! `hide`, which acts on look-ups and not on calls.

use cufault_api::Symbol;
use cufault_injector::{Action, Circumstances, Place, StreamName};

use crate::state::Thread;
use crate::watch;

/// Whether a `hide` fires on this look-up of `symbol`.
pub fn hides(thread: &Thread, symbol: Symbol) -> bool {
    let armed = thread.armed();
    let look_up = LookUp { thread, is_main: thread.id.get() == armed.pid };
    let hiding = armed.rules.iter().find(|armed| {
        let fault = &armed.rule.fault;
        let applies = fault.action == Action::Hide && fault.names(symbol) && armed.is_for(thread);
        applies && armed.rule.fires(&look_up).is_some()
    });
    hiding.inspect(|rule| watch::fired(symbol, None, &armed, rule, false)).is_some()
}

/// What filters can ask about a look-up.
struct LookUp<'a> {
    thread: &'a Thread,
    is_main: bool,
}

impl Circumstances for LookUp<'_> {
    fn stripe(&self) -> usize {
        self.thread.serial
    }

    fn size(&self) -> Option<u64> {
        None
    }

    fn stream(&self) -> Option<StreamName> {
        None
    }

    fn launches(&self, _: &str) -> bool {
        false
    }

    fn in_main_thread(&self) -> bool {
        self.is_main
    }

    fn comes_from(&self, place: &Place) -> bool {
        cufault_frames::on_stack(&watch::stack(), place)
    }

    fn would_break_capture(&self, _: &Action) -> bool {
        false
    }
}
