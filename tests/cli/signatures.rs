//! A hooked call reaches the variant that the program asked for, with every argument intact.

use cufault_api::{Library, Symbol};

use crate::harness::{Run, Sandbox, fixture};

/// What the echoing driver prints for each call of passes_arguments.c.
const ECHOES: [&str; 4] = [
    "0xf00000000001 -2 3 0xf00000000004 0xf00000000005 0xf00000000006 -7 8 9 10 0xf0000000000b 12 \
     -13 14 15 -16",
    "0xf00000000001 -1.5 2.25",
    "0xf00000000001 2 3.125",
    "0123456789:;<=>?@ABCDEFGHIJKLMNOPQRSTUVWXYZ[\\]^_`abcdefghijklmno 7",
];

#[test]
fn sixteen_arguments_floats_and_large_structs_arrive_intact() {
    let sandbox = Sandbox::new();
    let mut driver = sandbox.command("cc");
    driver.args(["-shared", "-fPIC", "-Wl,-Bsymbolic,-soname,libcuda.so.1", "-o", "libcuda.so.1"]);
    driver.arg(fixture("echoing_driver.c")).run().exits(0);
    sandbox.compile("passes_arguments", &["./libcuda.so.1"]);

    // The first round's calls jump straight on to the driver. The shim makes the second's itself.
    let calls = ["cuTensorMapEncode*", "cuTexRefSetMipmap*", "cuParamSetf", "cuIpcOpenMemHandle"];
    let faults = calls.map(|calls| format!("{calls}:fail-after=999,nth=2")).join(";");
    let round = |code| ECHOES.map(|echo| format!("{echo} ={code}")).join(" ") + " 123456789a";
    for door in ["linked", "dlsym", "cuGetProcAddress"] {
        let line =
            format!("LD_LIBRARY_PATH=. LD_PRELOAD=$(cufault path shim) ./passes_arguments {door}");
        let finished = sandbox.shell(&line).env("CUFAULT", &faults).run();
        finished.exits(0).prints(&format!("{} {}", round(0), round(999)));
    }
}

/// Each variant of a call fails with a code of its own, which so tells what the shim took it for.
fn code_of(symbol: Symbol) -> usize {
    1 + Symbol::variants(symbol.base()).position(|other| other == symbol).unwrap()
}

#[test]
fn programs_built_for_cuda_11_12_and_13_get_their_own_variants() {
    let sandbox = Sandbox::with(&["built_for"]);
    let has_variants = |symbol: &Symbol| {
        let is_look_up = symbol.base() == "cuGetProcAddress";
        symbol.library() == Library::Cuda
            && !is_look_up
            && Symbol::variants(symbol.base()).count() > 1
    };
    let (plain, suffixed): (Vec<_>, Vec<_>) =
        Symbol::all().filter(has_variants).partition(|symbol| symbol.name() == symbol.base());
    // A name with no suffix stands for every variant, so those faults go last.
    let faults = suffixed.iter().chain(&plain).map(|s| format!("{s}:fail={}", code_of(*s)));
    let faults = faults.collect::<Vec<_>>().join(";");
    let bases = plain.iter().map(|symbol| symbol.name()).collect::<Vec<_>>().join(" ");

    for (version, flags, among) in [
        (11080, 0, ["cuCtxCreate_v3", "cuGraphExecUpdate", "cuStreamGetCaptureInfo_v2"]),
        (11080, 2, ["cuCtxSynchronize", "cuMemcpyHtoD_v2_ptds", "cuStreamSynchronize_ptsz"]),
        (12000, 0, ["cuCtxCreate_v3", "cuGraphExecUpdate_v2", "cuEventElapsedTime"]),
        (12090, 0, ["cuCtxSynchronize", "cuEventElapsedTime_v2", "cuStreamGetCaptureInfo_v3"]),
        (13000, 0, ["cuCtxCreate_v4", "cuCtxSynchronize_v2", "cuStreamSynchronize"]),
        (13000, 2, ["cuCtxSynchronize_v2", "cuLaunchKernel_ptsz", "cuStreamGetCtx_v2_ptsz"]),
    ] {
        let line = |mode| format!("./built_for {mode} {version} {flags} {bases}");
        let bare = sandbox.shell(&format!("LD_LIBRARY_PATH=$(cufault path sim) {}", line("names")));
        let names = { bare }.run().exits(0).stdout;
        let names: Vec<_> = names.lines().collect();
        assert!(names.len() > 100 && among.iter().all(|name| names.contains(name)), "{names:?}");

        let mut hooked =
            sandbox.cufault(&format!("run --driver sim -f '{faults}' -- {}", line("results")));
        let codes = names.iter().map(|name| code_of(Symbol::named(name)).to_string());
        hooked.run().exits(0).prints(&codes.collect::<Vec<_>>().join(" "));
    }
}
