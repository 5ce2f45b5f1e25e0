//! Programs that are hard on a shim still get exact counts and right verdicts.

use crate::harness::{Finished, Run, Sandbox};

fn run(sandbox: &Sandbox, action: &str, command: &str) -> Finished {
    sandbox.cufault(&format!("run --driver sim -f cuDriverGetVersion:{action} -- {command}")).run()
}

#[test]
fn sixty_four_threads_share_one_count() {
    let sandbox = Sandbox::with(&["steps"]);
    let finished = run(&sandbox, "fail=1,nth=101..1100", "./steps threads:64:times:100:version");
    assert_eq!(finished.says("fired 1000 times").stdout.matches('1').count(), 1000);
}

#[test]
fn a_thousand_short_children_are_all_counted() {
    let sandbox = Sandbox::with(&["steps"]);
    run(&sandbox, "fail=1,process=child", "./steps version quiet:times:1000:fork:version")
        .says("fired 1000 times");
}

#[test]
fn a_child_forked_in_the_middle_of_a_hook_meets_its_fault() {
    let sandbox = Sandbox::with(&["awkward"]);
    run(&sandbox, "fail=2", "./awkward fork").exits(0).prints("100");
}

#[test]
fn calls_at_exit_meet_the_fault() {
    let sandbox = Sandbox::with(&["steps", "awkward"]);
    run(&sandbox, "fail=1", "./steps at-exit:version version").prints("1 1").says("fired 2 times");
    run(&sandbox, "fail=1", "./awkward destructor").prints("1").says("fired 1 time");
}

#[test]
fn a_signal_does_not_cut_a_delay_short() {
    let sandbox = Sandbox::with(&["awkward"]);
    let taken = run(&sandbox, "delay=100ms", "./awkward signals").exits(0).stdout;
    assert!(taken.trim().parse::<u32>().unwrap() >= 100, "{taken}");
}

#[test]
fn closed_descriptors_change_no_verdict() {
    let sandbox = Sandbox::with(&["awkward"]);
    let line = "cufault run --driver sim --json r.json -f cuDriverGetVersion:fail=1 --expect fail";
    sandbox.shell(&format!("{line} -- ./awkward close-all <&- >&- 2>&-")).run().exits(0);
    assert_eq!(sandbox.column("r.json", "verdict"), ["caught"]);
}

#[test]
fn a_test_that_overwrites_the_journal_is_never_caught() {
    let sandbox = Sandbox::with(&["awkward"]);
    let finished = run(&sandbox, "fail=1 --expect fail", "./awkward scribble");
    finished.exits(3).says("overwrote cufault's journal").never_says("caught");
    let line = "sweep --driver sim -f cuDriverGetVersion:fail=1 -- ./awkward scribble";
    sandbox.cufault(line).run().exits(3).never_says("caught");
}

#[test]
fn a_damaged_journal_proves_nothing_even_where_the_firing_survives() {
    let sandbox = Sandbox::with(&["awkward"]);
    for command in ["run --expect fail", "sweep"] {
        let line = format!("{command} --driver sim -f cuDriverGetVersion:fail=1 ./awkward smudge");
        sandbox.cufault(&line).run().exits(1).says("unreached").says("journal was overwritten");
    }
}
