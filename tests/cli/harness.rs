//! Running the built command as a user would, in a folder of the test's own.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal};
use serde_json::Value;
use tempfile::{NamedTempFile, TempDir};

/// The command under test.
pub const CUFAULT: &str = env!("CARGO_BIN_EXE_cufault");

/// How long anything may take. It only matters when a test fails.
const PATIENCE: Duration = Duration::from_secs(180);

/// A path in the repository.
pub fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// A path under tests/fixtures.
pub fn fixture(name: &str) -> PathBuf {
    in_repository("tests/fixtures").join(name)
}

/// Waits until `condition` gives something.
#[track_caller]
pub fn eventually<T>(what: &str, mut condition: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = condition() {
            return found;
        }
        assert!(started.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// Whether a process exists, and is no zombie.
pub fn is_alive(pid: u32) -> bool {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
    stat.rsplit_once(") ").is_some_and(|(_, fields)| !fields.starts_with('Z'))
}

/// A temporary working folder.
pub struct Sandbox {
    folder: TempDir,
}

impl Sandbox {
    /// An empty one.
    pub fn new() -> Self {
        Self { folder: TempDir::with_prefix("cufault-test-").unwrap() }
    }

    /// One with these C fixtures compiled in it, as `./NAME`.
    pub fn with(programs: &[&str]) -> Self {
        let sandbox = Self::new();
        programs.iter().for_each(|name| drop(sandbox.compile(name, &[])));
        sandbox
    }

    /// A path inside it.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Writes a file, and the folders above it.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        path
    }

    /// Reads a file.
    #[track_caller]
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    /// Reads a JSON file.
    #[track_caller]
    pub fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.read(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    /// One field of every result of a report, as text.
    #[track_caller]
    pub fn column(&self, report: &str, field: &str) -> Vec<String> {
        let text = |value: &Value| value.as_str().map_or(value.to_string(), str::to_owned);
        self.json(report)["results"]
            .as_array()
            .unwrap()
            .iter()
            .map(|row| text(&row[field]))
            .collect()
    }

    /// The process id that something in the sandbox writes to `file`, once it has.
    #[track_caller]
    pub fn pid_in(&self, file: &str) -> u32 {
        let read = || fs::read_to_string(self.path(file)).ok()?.strip_suffix('\n')?.parse().ok();
        eventually("the process starts", read)
    }

    /// Copies a file or a folder's contents from tests/fixtures.
    pub fn copy(&self, name: &str) {
        let source = fixture(name);
        let source = if source.is_dir() { source.join(".") } else { source };
        self.command("cp").arg("-R").arg(source).arg(".").run().exits(0);
    }

    /// Compiles tests/fixtures/NAME.c to `./NAME`, with debug information. It is linked against the
    /// driver if it calls it directly.
    #[track_caller]
    pub fn compile(&self, name: &str, flags: &[&str]) -> PathBuf {
        let sim = self.cufault("path sim").run().exits(0).stdout;
        let mut cc = self.command("cc");
        cc.args(["-g", "-O0", "-pthread", "-Wall", "-o", name]).arg(fixture(&format!("{name}.c")));
        cc.arg("-I").arg(fixture("")).args(flags);
        if !flags.contains(&"-static") {
            cc.args(["-L", sim.trim(), "-Wl,--as-needed", "-lcuda", "-ldl"]);
        }
        cc.run().exits(0);
        self.path(name)
    }

    /// `cufault` with these arguments, which are split as a shell would.
    pub fn cufault(&self, arguments: &str) -> Command {
        let mut command = self.command(CUFAULT);
        command.args(shlex::split(arguments).expect("quotes are balanced"));
        command
    }

    /// A line of shell, such as a replay line. `cufault` is on its `PATH`.
    pub fn shell(&self, line: &str) -> Command {
        let mut command = self.command("sh");
        command.args(["-c", line]);
        command
    }

    /// Any program, run in the sandbox with no input.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let path = std::env::var("PATH").unwrap_or_default();
        let built = Path::new(CUFAULT).parent().unwrap().display();
        let mut command = Command::new(program);
        command.current_dir(self.folder.path()).stdin(Stdio::null()).process_group(0);
        command.env("PATH", format!("{built}:{path}")).env("NO_COLOR", "1");
        command.env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"));
        for name in ["GITHUB_ACTIONS", "GITHUB_STEP_SUMMARY", "CLICOLOR_FORCE"] {
            command.env_remove(name);
        }
        command
    }
}

/// Every test also shows that it left no process behind in its folder.
impl Drop for Sandbox {
    fn drop(&mut self) {
        let Some(folder) = self.path("").canonicalize().ok().filter(|_| !std::thread::panicking())
        else {
            return;
        };
        let works_here = |process: fs::DirEntry| {
            fs::read_link(process.path().join("cwd")).is_ok_and(|cwd| cwd.starts_with(&folder))
        };
        let is_empty = || !fs::read_dir("/proc").unwrap().flatten().any(works_here);
        eventually("no process is left in the sandbox", || is_empty().then_some(()));
    }
}

/// Running a command with its output kept.
pub trait Run {
    /// Starts it.
    fn start(&mut self) -> Running;

    /// Runs it to its end.
    #[track_caller]
    fn run(&mut self) -> Finished {
        self.start().finish()
    }
}

impl Run for Command {
    fn start(&mut self) -> Running {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        let sink = |file: &NamedTempFile| File::options().append(true).open(file).unwrap();
        let child = self.stdout(sink(&stdout)).stderr(sink(&stderr)).spawn();
        let child = child.unwrap_or_else(|error| panic!("{self:?}: {error}"));
        Running { child, stdout, stderr }
    }
}

/// A command that is still running. Dropping it kills it.
pub struct Running {
    /// Its process.
    pub child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Running {
    /// Its standard output so far.
    pub fn stdout(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stdout).unwrap()).into()
    }

    /// Its standard error so far.
    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stderr).unwrap()).into()
    }

    /// Signals it alone.
    pub fn signal(&self, signal: Signal) {
        rustix::process::kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Waits for its end.
    #[track_caller]
    pub fn finish(mut self) -> Finished {
        let status = eventually("the command exits", || self.child.try_wait().unwrap());
        Finished {
            code: status.code().or(status.signal().map(|signal| -signal)).unwrap(),
            stdout: self.stdout(),
            stderr: self.stderr(),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// A command that has ended.
pub struct Finished {
    /// Its exit status, or minus the signal that killed it.
    pub code: i32,
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
}

impl Finished {
    /// Asserts its exit status.
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "it printed:\n{}{}", self.stdout, self.stderr);
        self
    }

    /// Asserts that it printed `text`, on either stream.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        let all = format!("{}{}", self.stdout, self.stderr);
        assert!(all.contains(text), "no {text:?} in:\n{all}");
        self
    }

    /// Asserts the words of its standard output, whatever space is between them.
    #[track_caller]
    pub fn prints(self, words: &str) -> Self {
        let printed = self.stdout.split_whitespace().collect::<Vec<_>>().join(" ");
        assert_eq!(printed, words, "its standard error:\n{}", self.stderr);
        self
    }

    /// Asserts that it did not print `text`.
    #[track_caller]
    pub fn never_says(self, text: &str) -> Self {
        let all = format!("{}{}", self.stdout, self.stderr);
        assert!(!all.contains(text), "{text:?} in:\n{all}");
        self
    }
}
