//! `cufault matrix`: plans, accepted gaps and the table.

use crate::harness::{Run, Sandbox};

const PLAN: &str = r#"version = 1
command = ["./steps", "sync", "alloc:64"]
driver = "sim"

[[case]]
name = "a sync fails"
faults = ["cuStreamSynchronize:fail=UNKNOWN"]
expect = "fail"
message = "^999$"

[[case]]
name = "the host is slow"
faults = ["@alloc:delay=1ms"]
expect = "pass"

[[case]]
name = "errors are ignored"
command = ["sh", "-c", "./steps sync; true"]
faults = ["@sync:fail=UNKNOWN"]
expect = "fail"
"#;

const ACCEPT: &str = r#"
[[case.accept]]
tests = ["*true*"]
verdict = "missed"
reason = "never looks at the status"
"#;

fn with_plan(plan: impl AsRef<[u8]>) -> Sandbox {
    let sandbox = Sandbox::with(&["steps"]);
    sandbox.write("cufault.toml", plan);
    sandbox
}

#[test]
fn a_gap_is_red_and_is_shown_in_full() {
    let finished = with_plan(PLAN).cufault("matrix").run().exits(1);
    let site = regex::Regex::new(r"\S*steps\.c:\d+").unwrap();
    insta::assert_snapshot!(site.replace(&finished.stdout, "steps.c:LINE"));
    insta::assert_snapshot!("progress", finished.stderr);
}

#[test]
fn an_accepted_gap_is_green_while_it_holds() {
    let sandbox = with_plan([PLAN, ACCEPT].concat());
    sandbox.cufault("matrix --json m.json").run().exits(0).says("missed (known)");
    assert_eq!(sandbox.column("m.json", "verdict"), ["caught", "tolerated", "missed"]);
    assert_eq!(sandbox.column("m.json", "accepted"), ["false", "false", "true"]);

    sandbox.write("closed.toml", [PLAN, ACCEPT].concat().replace("; true", " && true"));
    sandbox.cufault("matrix closed.toml").run().exits(1).says("caught (stale)");
    sandbox.write("renamed.toml", [PLAN, ACCEPT].concat().replace("; true", ""));
    sandbox.cufault("matrix renamed.toml").run().exits(1).says("the case has none of them");
}

#[test]
fn the_command_line_comes_before_the_plan() {
    let sandbox = with_plan(PLAN.replace("\"sim\"", "\"real\"\nseed = 3"));
    let line = "matrix --driver sim --seed 4 --json m.json --case 'a sync*' -- ./steps query";
    sandbox.cufault(line).run().exits(1);
    assert_eq!(sandbox.json("m.json")["seed"], 4);
    assert_eq!(sandbox.column("m.json", "test"), ["./steps query"]);
    assert_eq!(sandbox.column("m.json", "verdict"), ["unreached"]);
    sandbox.cufault("matrix --case 'a sink fails'").run().exits(2).says("`a sync fails`?");
}

#[test]
fn nothing_to_judge_exits_with_3() {
    let sandbox = with_plan(PLAN);
    sandbox.cufault("matrix --case 'a sync*' -- false").run().exits(3).says("baseline-failed");
    sandbox.cufault("matrix --tests absent").run().exits(3).says("no test found");
    sandbox.write("cufault.toml", PLAN.replace("./steps sync; true", "false"));
    sandbox.cufault("matrix").run().exits(1).says("1 baseline-failed");
}

#[test]
fn one_cases_deadline_does_not_fail_anothers_baseline() {
    let case = |extra| format!("[[case]]\nfaults = '@sync:fail=1'\nexpect = 'fail'\n{extra}\n");
    let cases = ["name = 'rushed'\ndeadline = '1s'", "name = 'patient'"].map(case).concat();
    let command = "command = ['sh', '-c', './steps sync && sleep 1.1']";
    let sandbox = with_plan(format!("version = 1\ndriver = 'sim'\n{command}\n{cases}"));
    sandbox.cufault("matrix --json m.json").run().exits(1);
    assert_eq!(sandbox.column("m.json", "verdict"), ["baseline-failed", "caught"]);
}

#[test]
fn a_plan_as_windows_saves_it_gives_the_same_results() {
    let sandbox = with_plan(PLAN);
    let saved = format!("\u{FEFF}{}", PLAN.replace('\n', "\r\n").replace("\"fail\"", "\"FAIL\""));
    let saved = saved.replace(r#"["@alloc:delay=1ms"]"#, "\t'@Alloc : Delay = 1 ms'");
    sandbox
        .write("saved.toml", saved.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    let [clean, saved] = ["matrix", "matrix saved.toml"].map(|line| sandbox.cufault(line).run());
    assert_eq!(saved.exits(1).stdout, clean.stdout);
}

#[test]
fn a_wrong_plan_is_refused_with_its_place() {
    let sandbox = Sandbox::new();
    sandbox.cufault("matrix").run().exits(2).says("cufault.toml").says("cufault init");
    let shown =
        [("cuStreamSynchronize", "cuStreamSync"), ("message", "mesage"), ("\"pass\"", "pass")].map(
            |(right, wrong)| {
                sandbox.write("cufault.toml", PLAN.replace(right, wrong));
                sandbox.cufault("matrix").run().exits(2).stderr
            },
        );
    insta::assert_snapshot!(shown.join("\n"));
}

#[test]
fn a_plan_past_a_limit_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.cufault("matrix /dev/zero").run().exits(2).says("limit of 4 MiB");
    let case = "[[case]]\nlazy = true\nexpect = 'pass'\n";
    for (text, limit) in [
        (format!("a = {}", "[".repeat(100_000)), "recurs"),
        (format!("{}a = 1", "a.".repeat(100_000)), "recurs"),
        (case.repeat(10_001), "10000 cases"),
    ] {
        sandbox.write("cufault.toml", format!("version = 1\n{text}"));
        sandbox.cufault("matrix").run().exits(2).says(limit);
    }
}
