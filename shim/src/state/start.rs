//! What happens when the shim is loaded. Most processes never call the driver, so this only finds
//! the journal and signs it.

use std::ffi::{CStr, CString};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use cufault_injector::journal::{Tally, Writer};
use cufault_injector::{Hooks, Journal, variables};
use once_cell::race::OnceBox;

use crate::system;

/// The scope that this process follows or owns.
pub static SCOPE: AtomicUsize = AtomicUsize::new(0);

/// How this program came by its journal.
pub struct Start {
    /// The journal, or why the one that the environment names cannot be used.
    pub journal: Result<Option<Writer>, String>,
    /// The process that loaded the program, and its record.
    signed: Option<(u32, Tally)>,
}

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = {
    extern "C" fn construct() {
        // With neither, there is nothing to do yet, and none of the shim's pages need be read in.
        // SAFETY: the name ends in NUL.
        let is_set = |name: &CStr| !unsafe { libc::getenv(name.as_ptr()) }.is_null();
        if is_set(c"CUFAULT_JOURNAL") || is_set(c"CUFAULT") {
            start();
        }
    }
    construct
};

/// Other libraries' constructors may call the driver before the shim's has run.
pub fn start() -> &'static Start {
    static START: OnceBox<Start> = OnceBox::new();
    START.get_or_init(|| {
        // SAFETY: the handler touches only atomics.
        unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
        let named = system::variable(variables::JOURNAL).map(|place| Writer::open(&place));
        let journal = match named.transpose() {
            Ok(Some(journal)) => Ok(Some(journal)),
            _ if ranks_processes() => journal_for_children().map(Some),
            other => other,
        };
        let scope = system::variable(variables::SCOPE).and_then(|text| text.parse().ok());
        SCOPE.store(scope.unwrap_or(0), Relaxed);
        let signed = journal.iter().flatten().next().and_then(sign);
        Box::new(Start { journal: journal.map_err(|error| error.to_string()), signed })
    })
}

pub fn journal() -> Option<&'static Writer> {
    start().journal.as_ref().ok()?.as_ref()
}

/// Tells the runner that this process uses the driver.
pub fn report_use(journal: &Writer) {
    let own = start().signed.filter(|(pid, _)| *pid == std::process::id());
    if let Some((_, tally)) = own.or_else(|| sign(journal)) {
        journal.add(tally, [1, 0]);
    }
}

fn sign(journal: &Writer) -> Option<(u32, Tally)> {
    let name = rustix::thread::name().unwrap_or_default().to_string_lossy().into_owned();
    let (pid, parent) = (std::process::id(), std::os::unix::process::parent_id());
    Some((pid, journal.introduce(pid, parent, name)?))
}

fn ranks_processes() -> bool {
    system::variable(variables::FAULTS).is_some_and(|text| text.to_lowercase().contains("process"))
}

/// With no runner, the first process keeps the journal in which `process=` counts its descendants.
fn journal_for_children() -> std::io::Result<Writer> {
    let journal = Box::leak(Box::new(Journal::create(Hooks::default())?));
    let mut place = String::new();
    for (name, value) in journal.environment() {
        let (name, text) = (CString::new(name)?, CString::new(&*value)?);
        // SAFETY: both end in NUL, and constructors run before the program starts threads.
        unsafe { libc::setenv(name.as_ptr(), text.as_ptr(), 1) };
        place = value;
    }
    Writer::open(&place)
}

extern "C" fn in_child() {
    system::forked();
    super::changed();
}
