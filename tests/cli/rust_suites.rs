//! `cargo test` and the test kit, on a crate whose tests are of known strength.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::harness::{Run, Sandbox, fixture};

const STRENGTH: &str = "cargo test --offline --lib --test strength";
const SCOPED: &str = "cargo test --offline --test scoped -- --test-threads 1";

/// A line of shell in the crate's folder. `$REPORT` is the sandbox's r.json.
fn in_crate(sandbox: &Sandbox, line: &str) -> Command {
    let mut shell = sandbox.shell(line);
    shell.current_dir(fixture("known_strength")).env("REPORT", sandbox.path("r.json"));
    shell.env("CARGO_TARGET_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).join("known_strength"));
    shell
}

fn results(sandbox: &Sandbox, fields: &[&str]) -> Vec<String> {
    let columns: Vec<_> = fields.iter().map(|field| sandbox.column("r.json", field)).collect();
    let row = |row: usize| columns.iter().map(|column| &*column[row]).collect::<Vec<_>>().join(" ");
    let mut rows: Vec<_> = (0..columns[0].len()).map(row).collect();
    rows.sort();
    rows
}

fn site(name: &str) -> String {
    let source = fs::read_to_string(fixture("known_strength/src/lib.rs")).unwrap();
    let index = source.lines().position(|line| line.ends_with(&format!("// site: {name}")));
    format!("src/lib.rs:{}", index.unwrap() + 1)
}

#[test]
fn mutate_tells_strong_tests_from_weak_ones_and_its_replay_agrees() {
    let sandbox = Sandbox::new();
    let mutate =
        format!(r#"cufault mutate --driver sim --lazy=20s --json "$REPORT" -- {STRENGTH}"#);
    in_crate(&sandbox, &mutate).run().exits(0).says("1 of 1 mutant killed");
    assert_eq!(
        results(&sandbox, &["test", "verdict", "site"]),
        [
            format!("checks_the_data caught {}", site("round_trip")),
            format!("ignores_the_data missed {}", site("round_trip")),
            format!("syncs_an_idle_stream inert {}", site("rest")),
        ]
    );
    let replays = sandbox.column("r.json", "replay");
    let replay = replays.iter().find(|replay| replay.contains("checks_the_data")).unwrap();
    in_crate(&sandbox, replay).run().exits(0).says("stale data");
}

#[test]
fn each_test_that_cargo_would_run_gets_a_result() {
    let sandbox = Sandbox::new();
    let options = r#"-f cuMemAlloc:fail=2 --expect fail --repeats 0 --json "$REPORT""#;
    let run = format!("cufault run --driver sim {options} -- {STRENGTH} -- --skip _data");
    in_crate(&sandbox, &run).run().exits(1);
    assert_eq!(
        results(&sandbox, &["test", "verdict", "outcome"]),
        [
            "never_syncs caught fail",
            "runs_as_under_cargo caught fail",
            "skips_without_memory missed skip"
        ]
    );
}

#[test]
fn a_test_injects_its_own_fault_and_fails_if_it_never_fires() {
    let run = format!("cufault run --driver sim --hook cuMemAlloc -- {SCOPED}");
    (in_crate(&Sandbox::new(), &run).run().exits(101))
        .says("3 passed; 1 failed")
        .says("`cuMemAlloc:fail=OUT_OF_MEMORY` never fired");
}

#[test]
fn without_the_shim_the_test_kit_says_what_to_do() {
    in_crate(&Sandbox::new(), &format!("{SCOPED} all_threads"))
        .run()
        .exits(101)
        .says("cufault run --hook");
}
