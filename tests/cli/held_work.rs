//! The lazy device never deadlocks. tests/gpu runs the same fixture on a real GPU.

use crate::harness::{Run, Sandbox, in_repository};

/// Runs the fixture under the lazy device, and returns how many gates expired.
fn expired_gates(way: &str, bound: &str) -> u64 {
    let sandbox = Sandbox::with(&["leaves_work_held"]);
    sandbox
        .cufault(&format!("run --driver sim --lazy={bound} --json run.json -- ./leaves_work_held"))
        .arg(in_repository("kernels/kernels.ptx"))
        .arg(way)
        .run()
        .exits(0)
        .says("finished");
    assert_ne!(sandbox.column("run.json", "fired"), ["0"], "no work was held");
    sandbox.column("run.json", "expired")[0].parse().unwrap()
}

#[test]
fn ten_thousand_launches_need_no_sync() {
    assert_eq!(expired_gates("launches", "60s"), 0);
}

#[test]
fn a_host_that_spins_on_mapped_memory_is_freed_by_the_bound() {
    assert_eq!(expired_gates("spin", "50ms"), 1);
}

#[test]
fn a_process_exits_with_work_held() {
    assert_eq!(expired_gates("exit", "60s"), 0);
}

#[test]
fn a_process_forks_with_work_held() {
    assert_eq!(expired_gates("fork", "60s"), 0);
}

#[test]
fn a_context_is_destroyed_or_reset_with_work_held() {
    assert_eq!(expired_gates("destroy", "60s"), 0);
    assert_eq!(expired_gates("reset", "60s"), 0);
}

#[test]
fn streams_are_waited_for_newest_first() {
    assert_eq!(expired_gates("streams", "60s"), 0);
}

#[test]
fn gates_close_and_expire_while_a_constructor_holds_the_loaders_lock() {
    let sandbox = Sandbox::new();
    let library = sandbox.compile("works_while_loading", &["-DLIBRARY", "-shared", "-fPIC"]);
    std::fs::rename(library, sandbox.path("library.so")).unwrap();
    sandbox.compile("works_while_loading", &["-rdynamic"]);
    for way in ["alone", "rival"] {
        let line = "run --driver sim --lazy=20ms --json run.json -- ./works_while_loading";
        sandbox.cufault(line).arg(way).run().exits(0).prints("finished");
        assert_ne!(sandbox.column("run.json", "expired"), ["0"]);
    }
}

#[test]
fn a_thread_that_ends_leaves_no_record_of_its_default_stream() {
    let sandbox = Sandbox::with(&["short_threads"]);
    let bytes_for_each = |options: &str| -> i64 {
        let line = format!("run --driver sim {options} -- ./short_threads");
        sandbox.cufault(&line).run().exits(0).stdout.trim().parse().unwrap()
    };
    let added = bytes_for_each("--lazy") - bytes_for_each("");
    assert!(added < 100, "{added} bytes for each thread");
}

#[test]
fn a_pool_is_destroyed_with_its_free_held() {
    assert_eq!(expired_gates("pools", "60s"), 0);
}
