//! The filters `at`, `function` and `lib`.

use crate::harness::{Run, Sandbox, fixture};

/// The number of the line of a fixture that holds `text`.
fn line(name: &str, text: &str) -> usize {
    let source = std::fs::read_to_string(fixture(name)).unwrap();
    1 + source.lines().position(|line| line.contains(text)).unwrap()
}

#[track_caller]
fn assert_fails(sandbox: &Sandbox, fault: &str, command: &str, places: &str) {
    let run =
        sandbox.cufault(&format!("run --driver sim -f '{fault}' -- {command}")).run().exits(0);
    assert_eq!(run.stdout.split_whitespace().collect::<Vec<_>>().join(" "), places, "{fault}");
}

#[test]
fn native_frames_and_libraries_are_selected() {
    let sandbox = Sandbox::new();
    let library = sandbox.compile("places", &["-DLIBRARY", "-shared", "-fPIC"]);
    std::fs::rename(library, sandbox.path("libasks.so.1")).unwrap();
    sandbox.compile("places", &["./libasks.so.1"]);
    let at = |text| format!("at=fixtures/places.c:{}", line("places.c", text));
    for (filter, places) in [
        (&*at("\"direct\""), "direct"),
        (&at("int ask(void)"), "direct nested"),
        ("at=places.c", "direct nested library"),
        ("at=laces.c", ""),
        ("function=ask", "direct nested"),
        ("function=ask_*", "nested library"),
        ("function=ask,function=!ask_again", "direct"),
        ("lib=libasks", "library"),
        ("lib=libask*.so.1", "library"),
        ("lib=!libasks.so", "direct nested"),
    ] {
        assert_fails(&sandbox, &format!("cuCtxSynchronize:fail=1,{filter}"), "./places", places);
    }
}

#[test]
fn python_frames_are_selected() {
    let sandbox = Sandbox::new();
    sandbox.copy("places.py");
    for (filter, places) in [
        (&*format!("at=places.py:{}", line("places.py", "if ask():")), "direct"),
        ("function=ask", "direct nested"),
        ("function=grow", "nested"),
        ("at=other.py", ""),
    ] {
        assert_fails(&sandbox, &format!("cuInit:fail=1,{filter}"), "python3 places.py", places);
    }
}

#[test]
fn no_gate_expires_while_debug_info_is_read() {
    let sandbox = Sandbox::new();
    sandbox.compile("slow_to_read", &["-rdynamic"]);
    let line = "run --driver sim --lazy=2s -f @sync:skip,at=slow_to_read.c -- ./slow_to_read";
    sandbox.cufault(line).run().exits(1).prints("opened=1 done=0").never_says("expired");
}
