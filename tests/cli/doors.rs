//! A fault reaches a call however the program found it, and wherever the program makes it.

use crate::harness::{Run, Sandbox};

const FAULTS: &str = "cuMemAlloc:fail=OUT_OF_MEMORY,nth=2; cuStreamSynchronize:fail=UNKNOWN,nth=1";
const NO_RUNNER: &str = "LD_LIBRARY_PATH=$(cufault path sim) LD_PRELOAD=$(cufault path shim)";

#[test]
fn a_linked_call_meets_the_fault() {
    let sandbox = Sandbox::with(&["steps"]);
    let line = format!("run --driver sim -f '{FAULTS}' -- ./steps times:2:alloc:64 sync sync");
    sandbox.cufault(&line).run().exits(1).prints("0 2 999 0").says("nth=2` fired 1 time");
}

#[test]
fn a_call_that_was_looked_up_meets_the_fault() {
    let sandbox = Sandbox::with(&["doors"]);
    for door in ["handle", "default", "old", "new", "itself", "per-thread"] {
        let line = format!("run --driver sim -f '{FAULTS}' -- ./doors {door}");
        sandbox.cufault(&line).run().exits(0).prints("0 2 999 0");
    }
}

#[test]
fn an_exact_symbol_leaves_the_other_variants_alone() {
    let sandbox = Sandbox::with(&["doors"]);
    let run = "run --driver sim -f cuStreamSynchronize_ptsz:fail=UNKNOWN -- ./doors";
    sandbox.cufault(run).arg("per-thread").run().prints("0 0 999 999");
    sandbox.cufault(run).arg("new").run().prints("0 0 0 0").says("never fired");
}

#[test]
fn a_driver_that_is_closed_and_loaded_again_is_hooked_again() {
    let sandbox = Sandbox::with(&["doors"]);
    let line = "run --driver sim -f cuMemAlloc:fail=2 -- ./doors handle new handle";
    sandbox.cufault(line).run().exits(0).prints("2 2 0 0 2 2 0 0 2 2 0 0").says("fired 6 times");
}

#[test]
fn threads_and_children_meet_the_fault_and_are_counted() {
    let sandbox = Sandbox::with(&["steps"]);
    let steps = "fork:sync spawn:sync fork:spawn:sync threads:1:sync";
    let line = format!("run --driver sim -f cuStreamSynchronize:fail=999 -- ./steps {steps}");
    sandbox.cufault(&line).run().exits(1).prints("999 999 999 999").says("fired 4 times");
}

#[test]
fn the_shim_works_with_no_runner() {
    let sandbox = Sandbox::with(&["steps", "doors"]);
    for program in ["./steps times:2:alloc:64 sync sync", "./doors handle", "./doors itself"] {
        let line = format!("{NO_RUNNER} CUFAULT='{FAULTS}' {program}");
        sandbox.shell(&line).run().prints("0 2 999 0");
        sandbox.shell(&format!("{NO_RUNNER} {program}")).run().exits(0).prints("0 0 0 0");
    }
    let line = format!("{NO_RUNNER} CUFAULT=@sync:fail=999,process=child ./steps sync spawn:sync");
    sandbox.shell(&line).run().prints("0 999");
}

#[test]
fn a_bad_variable_stops_only_a_process_that_uses_the_driver() {
    let sandbox = Sandbox::with(&["steps", "doors"]);
    let run = |program| sandbox.shell(&format!("{NO_RUNNER} CUFAULT=cuInt:hang {program}")).run();
    for program in ["./steps version", "./doors handle"] {
        let stopped = run(program).prints("").says("CUFAULT").says("did you mean `cuInit`?");
        assert_ne!(stopped.code, 0);
    }
    run("./steps").exits(0).never_says("CUFAULT");
}

#[test]
fn a_seed_fires_on_the_same_calls_with_a_runner_or_without() {
    let sandbox = Sandbox::with(&["steps"]);
    let (fault, program) = ("cuDriverGetVersion:fail=1,p=0.25", "./steps times:400:version");
    let run = |seed: u32| {
        sandbox.cufault(&format!("run --driver sim --seed {seed} -f {fault} -- {program}")).run()
    };
    let first = run(7);
    let fired = first.stdout.matches('1').count();
    assert!((70..130).contains(&fired), "{fired} of 400");
    assert_eq!(run(7).says(&format!("fired {fired} times")).stdout, first.stdout);
    assert_ne!(run(8).stdout, first.stdout);
    let alone = format!("{NO_RUNNER} CUFAULT_SEED=7 CUFAULT={fault} {program}");
    assert_eq!(sandbox.shell(&alone).run().stdout, first.stdout);
}
