//! A command that is one test: it passes if it exits with 0.

use std::ffi::OsString;
use std::sync::{Arc, PoisonError};

use cufault_injector::{Evidence, Hooks, Journal};

use super::{Framework, Passage, Request, TestRun, Worker};
use crate::error::{Context, Result};
use crate::host::{Host, check_attached};
use crate::process::{Ending, Input, Overrun, Streams};
use crate::report::Outcome;
use crate::shell;

/// The exit status that says "skipped", as in Automake and Meson.
const SKIPPED: i32 = 77;

/// A plain command. Its id is its command line.
#[derive(Clone)]
pub struct Plain {
    command: Vec<OsString>,
    host: Arc<Host>,
}

impl Plain {
    /// The framework for `command`.
    pub fn new(command: &[OsString], host: &Arc<Host>) -> Self {
        Self { command: command.into(), host: Arc::clone(host) }
    }

    fn id(&self) -> String {
        shell::join(&self.command)
    }

    fn read(&self, ending: Ending, evidence: Evidence) -> TestRun {
        let outcome = match (&ending.overrun, ending.status.code()) {
            (Some(Overrun::Deadline(_)), _) => Outcome::Timeout,
            (_, Some(0)) => Outcome::Pass,
            (_, Some(SKIPPED)) => Outcome::Skip,
            _ => Outcome::Fail,
        };
        TestRun {
            test: self.id(),
            outcome,
            crashed: ending.crashed(),
            message: if outcome == Outcome::Fail { ending.describe() } else { String::new() },
            output: ending.output.joined(),
            elapsed: ending.elapsed,
            overrun: ending.overrun,
            evidence,
            ..TestRun::default()
        }
    }
}

impl Framework for Plain {
    fn tests(&self) -> Result<Vec<String>> {
        Ok(vec![self.id()])
    }

    fn worker(&self, _: usize, _: Hooks) -> Result<Box<dyn Worker>> {
        Ok(Box::new(self.clone()))
    }

    fn replay(&self, _: &str) -> Vec<OsString> {
        ["--".into()].into_iter().chain(self.command.iter().cloned()).collect()
    }

    fn pass_through(&self, passage: &Passage, each: &mut dyn FnMut(TestRun)) -> Result<u8> {
        let journal = || passage.journal.lock().unwrap_or_else(PoisonError::into_inner);
        journal().set_test(&self.id());
        let launch = self.host.launch(&self.command, &journal());
        let ending =
            launch.input(Input::Inherited).streams(Streams::Inherited).run(passage.deadline)?;
        let evidence = journal().take();
        if !matches!(ending.overrun, Some(Overrun::Deadline(_))) {
            check_attached(&self.command, &ending, &evidence)?;
        }
        let code = ending.exit_code();
        each(self.read(ending, evidence));
        Ok(code)
    }
}

impl Worker for Plain {
    fn run(&mut self, request: &Request) -> Result<TestRun> {
        let mut journal =
            Journal::create(Hooks::of(request.orders)).context("making the journal")?;
        journal.start(request.orders).context("giving the shim its orders")?;
        journal.set_test(request.test);
        let ending = (self.host.launch(&self.command, &journal))
            .input(request.input.clone())
            .streams(if request.shown { Streams::Shown } else { Streams::Captured })
            .seeking(request.sought.cloned())
            .run(Some(request.deadline))?;
        let evidence = journal.take();
        check_attached(&self.command, &ending, &evidence)?;
        Ok(self.read(ending, evidence))
    }
}
