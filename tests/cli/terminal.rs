//! Help, lists, `doctor`, completions and colour.

use crate::harness::{Run, Sandbox};

#[test]
fn the_version_is_the_packages() {
    let expected = concat!("cufault ", env!("CARGO_PKG_VERSION"));
    Sandbox::new().cufault("--version").run().exits(0).prints(expected);
}

#[test]
fn list_shows_what_can_be_injected() {
    let sandbox = Sandbox::new();
    let overview = sandbox.cufault("list").run().exits(0);
    overview.says("@graph-update").says("sync-context").says("nth=3..5").says("mcdm");
    sandbox.cufault("list codes").run().says("ILLEGAL_ADDRESS").says("NVML_ERROR_GPU_IS_LOST");
    insta::assert_snapshot!(sandbox.cufault("list calls @sync+cuMemGetInfo").run().stdout);
    sandbox.cufault("list calls cuMemGetInf").run().exits(2).says("`cuMemGetInfo`?");
    let piped = sandbox.shell("cufault list calls | head -1").run().exits(0);
    assert_eq!((&piped.stdout[..4], &*piped.stderr), ("CALL", ""));
}

#[test]
fn doctor_finds_that_injection_works_on_the_simulator() {
    let sandbox = Sandbox::new();
    let [shim, sim] = ["path shim", "path sim"].map(|line| sandbox.cufault(line).run().stdout);
    let said = sandbox.cufault("doctor --driver sim").run().exits(0).stdout;
    insta::assert_snapshot!(said.replace(shim.trim(), "SHIM").replace(sim.trim(), "SIM"));
}

#[test]
fn bash_completes_commands_and_options() {
    let sandbox = Sandbox::new();
    let complete = |words: &str| {
        let script = format!(
            "source <(cufault completions bash); COMP_WORDS=({words})
            COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            _cufault cufault \"${{COMP_WORDS[-1]}}\" \"${{COMP_WORDS[-2]}}\"; echo ${{COMPREPLY[@]}}"
        );
        sandbox.command("bash").args(["-c", &script]).run().exits(0)
    };
    complete("cufault mat").prints("matrix");
    complete("cufault run --exp").prints("--expect");
    complete("cufault run --driver s").prints("sim");
    sandbox.cufault("completions zsh").run().exits(0).says("#compdef cufault");
    sandbox.cufault("completions fish").run().exits(0).says("complete -c cufault");
}

#[test]
fn a_terminal_gets_a_bar_and_colour_unless_no_color_is_set() {
    let sandbox = Sandbox::with(&["steps"]);
    let plan = "version = 1\ndriver = 'sim'\ncommand = './steps sync'\n[[case]]\n\
                faults = '@sync:fail=1'\nexpect = 'fail'";
    sandbox.write("cufault.toml", plan);
    let mut on_terminal = sandbox.command("script");
    on_terminal.args(["-qec", "cufault matrix", "/dev/null"]).env("TERM", "xterm");
    on_terminal.run().exits(0).says("trials [").never_says("[1/1]").never_says("\x1b[32m");
    on_terminal.env_remove("NO_COLOR").run().exits(0).says("\x1b[32m");
    let mut piped = sandbox.cufault("matrix");
    piped.env_remove("NO_COLOR").env("TERM", "xterm").run().says("[1/1] caught").never_says("\x1b");
}

#[test]
fn a_verdict_that_is_not_green_suggests_the_next_step() {
    let sandbox = Sandbox::with(&["waits"]);
    let run = |options| {
        let line = format!("run --driver sim --expect fail {options} -- ./waits unchecked");
        sandbox.cufault(&line).run().exits(1)
    };
    run("-f @query:skip").says("`cufault trace`");
    run("-f @sync:skip").says("--lazy holds");
    run("-f @sync:skip --lazy").says("missed").never_says("--lazy holds");
}
