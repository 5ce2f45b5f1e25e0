//! What the actions on the host do to a call, and which calls each filter picks.

use rustix::process::{Pid, Signal};

use crate::harness::{Finished, Run, Sandbox, in_repository};

fn run(sandbox: &Sandbox, faults: &str, steps: &str) -> Finished {
    sandbox.cufault(&format!("run --driver sim -f '{faults}' -- ./steps {steps}")).run()
}

/// The milliseconds that the last `timed` step took.
fn time_taken(finished: &Finished) -> u32 {
    finished.stdout.split_whitespace().last().unwrap().parse().unwrap()
}

#[test]
fn fail_spares_the_driver_and_fail_after_does_not() {
    let sandbox = Sandbox::with(&["steps"]);
    for code in ["2", "OUT_OF_MEMORY", "cuda_error_out_of_memory"] {
        run(&sandbox, &format!("cuMemAlloc:fail={code}"), "made:64").prints("2 unmade");
    }
    run(&sandbox, "cuMemAlloc:fail-after=2", "made:64").prints("2 made");
}

#[test]
fn skip_returns_success_without_calling_the_driver() {
    let sandbox = Sandbox::with(&["waits"]);
    sandbox.cufault("run --driver sim -- ./waits").run().exits(0);
    let skipped = sandbox.cufault("run --driver sim -f cuStreamSynchronize:skip -- ./waits").run();
    skipped.exits(1).says("the work was not done");
}

#[test]
fn delays_add_up_and_come_before_the_first_fault_that_decides() {
    let sandbox = Sandbox::with(&["steps"]);
    let faults = "@query:fail=1; @query:delay=40ms; @query:fail=2; @query:delay=20ms..30ms";
    let finished = run(&sandbox, faults, "sync timed:query");
    assert!(finished.stdout.starts_with("0\n1\n") && time_taken(&finished) >= 60);
    let finished = run(&sandbox, "@query:delay-after=50ms", "sync timed:query").exits(0);
    assert!(time_taken(&finished) >= 50);
}

#[test]
fn hang_never_returns() {
    let sandbox = Sandbox::with(&["steps"]);
    let line = "run --driver sim --deadline 2s -f cuDriverGetVersion:hang,nth=2 -- ./steps";
    let finished = sandbox.cufault(line).arg("times:3:version").run();
    finished.exits(124).prints("0").says("fired 1 time");
}

#[test]
fn kill_ends_the_process_and_the_journal_is_whole() {
    let sandbox = Sandbox::with(&["steps"]);
    let faults = "@query:fail=1; @sync:kill,nth=2";
    let finished = run(&sandbox, faults, "quiet:times:1000:query sync sync sync").exits(137);
    finished.prints("0").says("fired 1000 times").says("kill,nth=2` fired 1 time");
    run(&sandbox, "@sync:kill=SEGV", "sync").exits(139);
}

#[test]
fn a_trace_is_exact_after_sigkill() {
    let sandbox = Sandbox::with(&["steps"]);
    let steps = "quiet:threads:4:times:2500:version touch:ready await:never";
    let running =
        sandbox.cufault(&format!("trace --driver sim --json t.json -- ./steps {steps}")).start();
    let pid = Pid::from_raw(sandbox.pid_in("ready") as i32).unwrap();
    rustix::process::kill_process(pid, Signal::KILL).unwrap();
    running.finish().exits(137);
    let expected = serde_json::json!([{"name": "cuDriverGetVersion", "count": 10_000}]);
    assert_eq!(sandbox.json("t.json")["calls"], expected);
}

#[test]
fn each_filter_picks_its_calls() {
    let sandbox = Sandbox::with(&["steps"]);
    std::fs::copy(in_repository("kernels/kernels.ptx"), sandbox.path("kernels.ptx")).unwrap();
    let family = "version fork:version spawn:version version";
    for (calls, filters, steps, results) in [
        ("@sync", "nth=3", "times:4:sync", "0 0 1 0"),
        ("@sync", "nth=2..3", "times:4:sync", "0 1 1 0"),
        ("@sync", "nth=3..", "times:4:sync", "0 0 1 1"),
        ("@sync+@query", "nth=2", "sync query sync", "0 1 0"),
        ("cuDriver*", "nth=2", "version fork:times:2:version version", "0 0 1 1"),
        ("cuDriver*", "nth=1", family, "1 1 1 0"),
        ("@sync", "p=0", "times:2:sync", "0 0"),
        ("@sync", "p=1", "times:2:sync", "1 1"),
        ("@alloc", "size=1KiB..", "alloc:1023 alloc:1024 alloc:9999", "0 1 1"),
        ("@alloc", "size=..1kB", "alloc:1000 alloc:1001", "1 0"),
        ("@copy", "size=64", "copy:63 copy:64 copy:65", "0 1 0"),
        ("@alloc", "size=100..,nth=2", "alloc:1 alloc:100 alloc:1 alloc:100", "0 0 0 1"),
        ("@sync", "stream=default", "sync sync-default", "0 1"),
        ("@sync", "stream=other", "sync sync-default", "1 0"),
        ("@launch", "kernel=*_fill", "launch:cufault_sleep launch:cufault_fill", "0 1"),
        ("@sync", "thread=main", "sync threads:1:sync", "1 0"),
        ("@sync", "thread=other", "sync threads:1:sync", "0 1"),
        ("cuDriver*", "thread=main", "version threads:1:fork:version", "1 1"),
        ("cuDriver*", "process=parent", family, "1 0 0 1"),
        ("cuDriver*", "process=child", family, "0 1 1 0"),
        ("cuDriver*", "process=2", family, "0 0 1 0"),
        ("@sync", "process=parent", "spawn:sync sync", "1 0"),
        ("@sync", "test=*steps sync", "sync", "1"),
        ("@sync", "test=*other*", "sync", "0"),
    ] {
        let fault = format!("{calls}:fail=1,{filters}");
        let printed = run(&sandbox, &fault, steps).stdout.replace('\n', " ");
        assert_eq!(printed.trim(), results, "{fault} on {steps}");
    }
}

#[test]
fn streams_are_numbered_by_their_first_use_in_any_phase() {
    let sandbox = Sandbox::with(&["stream_order"]);
    for (number, results) in [(1, "0 0 1"), (2, "0 1 0"), (3, "1 0 0")] {
        let fault = format!("@sync:fail=1,phase=call,stream={number}");
        for command in ["./stream_order", "./stream_order in-setup"] {
            let line = format!("run --driver sim -f {fault} -- {command}");
            sandbox.cufault(&line).run().prints(results);
        }
    }
}
