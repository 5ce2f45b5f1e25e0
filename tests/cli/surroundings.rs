//! Odd folders, limits, other users and other cufaults.

use std::fs::{self, Permissions};
use std::io::{ErrorKind, Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::net::{SocketAddr, UnixStream};
use std::path::Path;

use rustix::process::{Signal, Uid, geteuid};

use crate::harness::{Run, Sandbox, eventually, is_alive};

const CAUGHT: &str = "run --driver sim -f @sync:fail=1 --expect fail -- ./steps sync";

#[test]
fn a_missing_temporary_folder_or_home_does_no_harm() {
    let sandbox = Sandbox::with(&["steps"]);
    let mut command = sandbox.cufault(CAUGHT);
    command
        .env("TMPDIR", sandbox.path("absent"))
        .env("HOME", sandbox.path("absent"))
        .run()
        .exits(0);
    assert!(!sandbox.path("absent").exists());
}

#[test]
fn a_cache_that_the_loader_cannot_use_is_passed_over() {
    let sandbox = Sandbox::with(&["steps"]);
    let mut command = sandbox.cufault(CAUGHT);
    command.env("XDG_CACHE_HOME", sandbox.path("my cache")).env("HOME", sandbox.path(""));
    command.run().exits(0);
    assert!(sandbox.path(".cache/cufault").exists() && !sandbox.path("my cache").exists());
    command.env("CUFAULT_CACHE", sandbox.path("a:b")).run().exits(3).says("can't take ':'");
}

#[test]
fn no_room_is_a_clear_error_and_leaves_no_file() {
    let sandbox = Sandbox::with(&["steps"]);
    // A limit on the size of files stands in for a full disk.
    let limited = |variables| sandbox.shell(&format!("ulimit -f 64; {variables} cufault {CAUGHT}"));
    limited("CUFAULT_CACHE=cache").run().exits(3).says("File too large").says("has room");
    sandbox.shell("find cache -type f").run().prints("");
    limited("").run().exits(3).says("ulimit -f");
    sandbox.shell(&format!("ulimit -v 900000; cufault {CAUGHT}")).run().exits(3).says("ulimit -v");
    let line = CAUGHT.replace("run", "run --json /dev/full");
    sandbox.cufault(&line).run().exits(2).says("No space left");
}

#[test]
fn a_cache_that_others_could_change_is_refused() {
    let sandbox = Sandbox::new();
    fs::create_dir(sandbox.path("open")).unwrap();
    fs::set_permissions(sandbox.path("open"), Permissions::from_mode(0o777)).unwrap();
    let finished = sandbox.cufault("path").env("CUFAULT_CACHE", sandbox.path("open")).run();
    finished.exits(3).says("another user could replace");
}

#[test]
fn the_libraries_the_journal_and_ctl_are_closed_to_other_users() {
    let sandbox = Sandbox::new();
    fs::set_permissions(sandbox.path(""), Permissions::from_mode(0o755)).unwrap();
    let script =
        "printf '%s\\n' ${LD_PRELOAD##*:} ${CUFAULT_JOURNAL%:*} >files; echo $$ >up; sleep 600";
    let mut command = sandbox.cufault("run --driver sim --hook @sync -- sh -c");
    let running = command.arg(script).env("CUFAULT_CACHE", sandbox.path("cache")).start();
    sandbox.pid_in("up");
    let files = sandbox.read("files");
    let shim = Path::new(files.lines().next().unwrap());
    for file in files.lines().map(Path::new).chain(shim.ancestors().take(3)) {
        assert_eq!(fs::metadata(file).unwrap().mode() & 0o077, 0, "{}", file.display());
    }

    let own = format!("@cufault-ctl/{}/{}/", geteuid().as_raw(), running.child.id());
    let sockets = fs::read_to_string("/proc/net/unix").unwrap();
    let name = &sockets.split_whitespace().find(|word| word.starts_with(&own)).unwrap()[1..];
    let is_answered = || {
        let address = SocketAddr::from_abstract_name(name).unwrap();
        let mut stream = UnixStream::connect_addr(&address).unwrap();
        let _ = stream.write_all(b"\"List\"").and(stream.shutdown(std::net::Shutdown::Write));
        stream.read(&mut [0]).is_ok_and(|count| count > 0)
    };
    assert!(is_answered());
    let as_another_user = || {
        if rustix::thread::set_thread_uid(Uid::from_raw(65534)).is_err() {
            let _ =
                writeln!(std::io::stderr(), "not root: only modes were checked, as no other user");
            return;
        }
        for file in files.lines() {
            assert_eq!(fs::File::open(file).unwrap_err().kind(), ErrorKind::PermissionDenied);
        }
        assert_eq!(fs::remove_file(shim).unwrap_err().kind(), ErrorKind::PermissionDenied);
        assert!(!is_answered());
    };
    std::thread::scope(|scope| drop(scope.spawn(as_another_user)));
    running.signal(Signal::TERM);
    running.finish().exits(143);
}

#[test]
fn variables_meant_for_no_runner_do_not_reach_the_baseline() {
    let sandbox = Sandbox::with(&["steps"]);
    let line = format!("LD_PRELOAD=$(cufault path) CUFAULT=@sync:fail=2 cufault {CAUGHT}");
    sandbox.shell(&line).run().exits(0).prints("1");
}

#[test]
fn the_users_own_preload_stays_first() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.cufault("run --driver sim -- printenv LD_PRELOAD");
    let list = command.env("LD_PRELOAD", "libm.so.6").run().exits(0).stdout;
    assert!(list.starts_with("libm.so.6:/") && list.ends_with("/libcufault_shim.so\n"), "{list}");
}

#[test]
fn a_cufault_inside_another_judges_with_its_own_faults_alone() {
    let sandbox = Sandbox::with(&["steps"]);
    let outer = "run --driver sim -f @sync:fail=2";
    let finished = sandbox.cufault(&format!("{outer} -- cufault {CAUGHT}")).run();
    finished.exits(0).prints("1").says("caught").says("OUT_OF_MEMORY` never fired");
    let finished = sandbox.cufault(&format!("{outer} --expect pass -- cufault {CAUGHT}")).run();
    finished.exits(1).says("unreached");
}

#[test]
fn killing_the_runner_alone_ends_a_test_that_hangs_in_a_fault() {
    let sandbox = Sandbox::with(&["steps"]);
    let line = "run --driver sim -f @sync:hang --expect fail --no-baseline -- ./steps";
    let mut command = sandbox.cufault(line);
    command.args(["touch:own", "spawn:touch:child", "fork:sync"]);
    let running = command.env("CUFAULT_CACHE", sandbox.path("cache")).start();
    sandbox.pid_in("child");
    let own = sandbox.pid_in("own");
    let hung = eventually("the child is forked", || {
        let children = fs::read_to_string(format!("/proc/{own}/task/{own}/children")).ok()?;
        children.trim().parse().ok().filter(|&pid| pid != sandbox.pid_in("child"))
    });
    running.signal(Signal::KILL);
    running.finish().exits(-9);
    eventually("the tree is gone", || (!is_alive(own) && !is_alive(hung)).then_some(()));
    sandbox.shell("ls cache/* | cut -d- -f1").run().prints("shim sim");
}
