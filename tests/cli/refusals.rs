//! What cufault refuses to run, and what it refuses to judge.

use crate::harness::{Run, Sandbox};

const JUDGE: &str = "run --driver sim --json r.json -f @sync:fail=1 --expect fail --";

#[test]
fn a_mistake_is_refused_before_anything_runs() {
    let sandbox = Sandbox::new();
    let refusal = |options: &str| {
        let line = format!("run --driver sim {options} --expect fail -- touch ran");
        format!("$ {options}\n{}", sandbox.cufault(&line).run().exits(2).prints("").stderr)
    };
    let shown = [
        "-f cuStreamSync:skip",
        "-f cudaMalloc:fail=2",
        "-f @lanch:hang",
        "-f cuInit:fial=2",
        "-f cuInit:fail=OUT_OF_MEMROY",
        "-f cuInit:hang,proces=child",
        "-f cuInit:hang,thread=mian",
        "-f cuInit:hang,nth=0",
        "-f cuInit:delay=20",
        "-f cuInit",
        "-f cuMemAlloc:skip",
        "-f '*:fail=2'",
        "--profile mdcm",
        "--lazy=soon",
        "",
    ]
    .map(refusal);
    insta::assert_snapshot!(shown.join("\n"));
    sandbox.cufault("run --driver sim -f cuInt:hang -- touch ran").run().exits(125);
    assert!(!sandbox.path("ran").exists());
}

#[test]
fn an_empty_fault_is_refused() {
    // As from `-f "$FAULT"` with the variable unset.
    let sandbox = Sandbox::new();
    sandbox.cufault("run --driver sim -f '' -- true").run().exits(125).says("no fault");
}

#[test]
fn a_report_that_cannot_be_written_is_refused_before_anything_runs() {
    let sandbox = Sandbox::new();
    sandbox.write("file", "");
    for (expect, code) in [("--expect fail", 2), ("", 125)] {
        let line = format!("run --driver sim --lazy --json file/r.json {expect} -- touch ran");
        sandbox.cufault(&line).run().exits(code).says("cannot write file/r.json");
    }
    assert!(!sandbox.path("ran").exists());
}

#[test]
fn a_program_that_the_shim_cannot_enter_gets_no_verdict() {
    let sandbox = Sandbox::with(&["steps"]);
    sandbox.compile("idle", &["-static"]);
    let keep = r#"LD_LIBRARY_PATH="$LD_LIBRARY_PATH""#;
    for (command, reason) in [
        ("./idle".to_owned(), "statically linked"),
        ("env ./idle".into(), "statically linked"),
        ("env -u LD_PRELOAD ./steps sync".into(), "environment was cleared"),
        (format!("sh -c 'exec env -i {keep} ./steps sync'"), "environment was cleared"),
        (format!("sh -c 'env -i {keep} ./steps sync; true'"), "environment was cleared"),
    ] {
        let finished = sandbox.cufault(&format!("{JUDGE} {command}")).run();
        finished.exits(3).says("the shim never attached").says(reason);
        assert_eq!(sandbox.column("r.json", "verdict"), [""; 0]);
    }
    sandbox.cufault("trace --driver sim -- ./idle").run().exits(125).says("never attached");
}

#[test]
fn a_child_that_a_script_starts_without_the_shim_is_no_catch() {
    let sandbox = Sandbox::with(&["steps"]);
    sandbox.write("script", "unset LD_PRELOAD\n./steps sync\ntrue\n");
    let finished = sandbox.cufault(&format!("{JUDGE} sh script")).run();
    finished.exits(1).says("unreached").says("environment");
}

#[test]
fn the_simulator_never_stands_in_unasked() {
    let sandbox = Sandbox::with(&["steps"]);
    let finished = sandbox.cufault("run -f @sync:fail=1 --expect fail -- ./steps sync").run();
    // Whether the loader finds a driver decides which of the two is right.
    if sandbox.command("./steps").run().code == 127 {
        finished.exits(3).says("no NVIDIA driver").says("--driver sim");
        sandbox.cufault("run -- true").run().exits(125).says("--driver sim");
        sandbox.cufault("doctor").run().exits(3).says("--driver sim");
    } else {
        finished.says("--driver real").never_says("--driver sim");
    }
}

#[test]
fn options_after_the_command_are_not_silently_given_to_it() {
    let sandbox = Sandbox::new();
    let run = |rest| sandbox.cufault(&format!("run --driver sim {rest}")).run();
    run("true -f @sync:skip --expect fail").exits(2).says("`-f` would go to `true`");
    run("-f @sync:skip true --expect=fail").exits(2).says("`--expect=fail` would go");
    run("echo -f file").exits(0).prints("-f file");
    run("-- echo --expect fail").exits(0).prints("--expect fail");
}

#[test]
fn a_command_that_is_not_found_gets_the_likely_slip() {
    let sandbox = Sandbox::new();
    sandbox.write("my_test", "#!/bin/sh\r\ntrue\r\n");
    sandbox.shell("chmod +x my_test").run().exits(0);
    for (rest, help) in [
        ("my_test", "`./my_test`"),
        ("./my_test", "CRLF"),
        ("'echo hello'", "sh -c"),
        ("A=1 true", "`env A=1 ...`"),
        ("--lazy 50ms -- true", "`--lazy=50ms`"),
    ] {
        sandbox.cufault(&format!("run --driver sim {rest}")).run().exits(127).says(help);
    }
}
