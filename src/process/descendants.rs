//! Finding a process's descendants in `/proc`, and signalling them and nobody else.

use std::collections::HashMap;
use std::fs;

use rustix::io::Errno;
use rustix::process::{self as system, Pid, PidfdFlags, Signal, WaitOptions};

/// Programs that outlive their starter by design, and are no fault of the test's.
const HELPERS: [&str; 7] = [
    "multiprocessing.resource_tracker",
    "multiprocessing.semaphore_tracker",
    "loky.backend.resource_tracker",
    "torch_shm_manager",
    "torch/_inductor/compile_worker",
    "sccache",
    "nvidia-cuda-mps",
];

/// One process, as `/proc` showed it.
#[derive(Debug, PartialEq, Eq)]
pub struct Descendant {
    /// Its id.
    pub pid: u32,
    parent: u32,
    state: char,
    /// When it started, which tells it from a later process with the same id.
    born: u64,
}

impl Descendant {
    fn read(pid: u32) -> Option<Self> {
        Self::parse(pid, &String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/stat")).ok()?))
    }

    fn parse(pid: u32, stat: &str) -> Option<Self> {
        // The name before these fields may hold spaces and brackets.
        let mut fields = stat.rsplit_once(')')?.1.split_whitespace();
        let state = fields.next()?.chars().next()?;
        let parent = fields.next()?.parse().ok()?;
        Some(Self { pid, parent, state, born: fields.nth(17)?.parse().ok()? })
    }

    fn command_line(&self) -> String {
        let bytes = fs::read(format!("/proc/{}/cmdline", self.pid)).unwrap_or_default();
        String::from_utf8_lossy(&bytes).replace(char::is_control, " ").trim().into()
    }

    fn is_helper(&self) -> bool {
        let line = self.command_line();
        HELPERS.iter().any(|helper| line.contains(helper))
    }

    /// Whether it is running or inside the kernel, not asleep.
    pub fn may_be_exiting(&self) -> bool {
        matches!(self.state, 'R' | 'D')
    }

    /// Its command line, if it is alive and no well-known helper.
    pub fn as_leftover(&self) -> Option<String> {
        const LONGEST: usize = 120;
        // A process that is tearing down its memory has no command line any more.
        let line: String = self.command_line().chars().take(LONGEST).collect();
        (!matches!(self.state, 'Z' | 'X') && !line.is_empty() && !self.is_helper()).then_some(line)
    }

    /// Signals it, unless its id has gone to another process since.
    pub fn send(&self, signals: &[Signal]) {
        let Some(pid) = Pid::from_raw(self.pid as i32) else { return };
        let handle = system::pidfd_open(pid, PidfdFlags::empty());
        if Self::read(self.pid).is_none_or(|now| now.born != self.born) {
            return;
        }
        for &signal in signals {
            // A failure means that it has exited, or that it now runs as another user.
            let _ = match &handle {
                Ok(handle) => system::pidfd_send_signal(handle, signal),
                Err(Errno::SRCH) => Ok(()),
                Err(_) => system::kill_process(pid, signal),
            };
        }
    }
}

/// Every descendant of `root`, parents first.
pub fn of(root: u32) -> Vec<Descendant> {
    let mut children: HashMap<u32, Vec<Descendant>> = HashMap::new();
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    for process in pids.filter_map(Descendant::read) {
        children.entry(process.parent).or_default().push(process);
    }
    let mut found = children.remove(&root).unwrap_or_default();
    let mut visited = 0;
    while let Some(next) = found.get(visited) {
        let more = children.remove(&next.pid).unwrap_or_default();
        found.extend(more);
        visited += 1;
    }
    found
}

/// The kernel's short name for a process.
pub fn name(pid: Pid) -> String {
    let bytes = fs::read(format!("/proc/{}/comm", pid.as_raw_pid())).unwrap_or_default();
    String::from_utf8_lossy(&bytes).trim_end_matches('\n').into()
}

/// Kills and collects those children of this process that `is_orphan` picks, with their descendants.
/// Says whether it found any.
pub fn kill_orphans(is_orphan: impl Fn(u32) -> bool) -> bool {
    let own = std::process::id();
    let mut doomed: Vec<Descendant> = Vec::new();
    for one in of(own) {
        let inherits = doomed.iter().any(|parent| parent.pid == one.parent);
        if inherits || one.parent == own && is_orphan(one.pid) {
            doomed.push(one);
        }
    }
    doomed.iter().for_each(|one| one.send(&[Signal::KILL]));
    for pid in doomed.iter().filter_map(|one| Pid::from_raw(one.pid as i32)) {
        let _ = system::waitpid(Some(pid), WaitOptions::NOHANG);
    }
    !doomed.is_empty()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_forge_a_parent() {
        let stat = "77 (a) S 1 (b) R 42 77 77 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 9001 0 0";
        let expected = Descendant { pid: 77, parent: 42, state: 'R', born: 9001 };
        assert_eq!(Descendant::parse(77, stat), Some(expected));
    }
}
