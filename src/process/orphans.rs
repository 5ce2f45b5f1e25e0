//! What a killed keeper leaves. The runner is a subreaper too, so that tree falls to it.

use std::io;
use std::process::{Child, Command};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Instant;

use rustix::io::Errno;
use rustix::process::{self as system, WaitId, WaitIdOptions};

use super::descendants;
use super::keeper::{KILL_PATIENCE, KILL_ROUND};

/// Whether every child that the runner will ever have comes from one of its keepers. That is not so
/// if it replaced a shell with background jobs, or is the first process of a container.
static HAS_NO_STRANGERS: OnceLock<bool> = OnceLock::new();

fn keepers() -> MutexGuard<'static, Vec<u32>> {
    static KEEPERS: Mutex<Vec<u32>> = Mutex::new(Vec::new());
    KEEPERS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Starts a keeper.
pub fn spawn_keeper(command: &mut Command) -> io::Result<Child> {
    // Held throughout, so that a new keeper is never taken for an orphan.
    let mut keepers = keepers();
    system::set_child_subreaper(Some(system::getpid()))?;
    HAS_NO_STRANGERS.get_or_init(|| {
        let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        !system::getpid().is_init()
            && matches!(system::waitid(WaitId::All, peek), Err(Errno::CHILD))
    });
    command.spawn().inspect(|keeper| keepers.push(keeper.id()))
}

/// Waits for a keeper, and ends what it left if it was killed. Among strangers, only the tree of
/// a `command` that has not been seen to exit is known to be ours.
pub fn collect_keeper(keeper: &mut Child, command: Option<u32>) {
    let has_cleaned_up = keeper.wait().is_ok_and(|status| status.success());
    let was_known = keepers().extract_if(.., |pid| *pid == keeper.id()).count() > 0;
    if has_cleaned_up || !was_known {
        return;
    }
    let round = || {
        let keepers = keepers();
        descendants::kill_orphans(|pid| match HAS_NO_STRANGERS.get() {
            Some(true) => !keepers.contains(&pid),
            _ => command == Some(pid),
        })
    };
    let started = Instant::now();
    while round() && started.elapsed() < KILL_PATIENCE {
        std::thread::sleep(KILL_ROUND);
    }
}
