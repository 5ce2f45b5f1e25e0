"""Runs cufault as a user would, and reads its report."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from toolchain import ROOT

HERE = Path(__file__).resolve().parent
PROGRAMS = HERE / "programs"
PTX = ROOT / "kernels" / "kernels.ptx"


def python(program, *args):
    """The command line of a Python program in programs/."""
    return [sys.executable, PROGRAMS / program, *args]


@dataclass
class Run:
    """A finished command. Printed, it is all that is needed to see why a test failed."""

    argv: list[str]
    status: int
    stdout: str
    stderr: str
    report: dict | None = None

    @property
    def results(self):
        assert self.report is not None, str(self)
        return self.report["results"]

    @property
    def result(self):
        """The only result."""
        assert len(self.results) == 1, str(self)
        return self.results[0]

    @property
    def verdicts(self):
        """The verdict of each test, by the last part of its id."""
        return {row["test"].rpartition("::")[2]: row["verdict"] for row in self.results}

    def output(self):
        """What a command that must succeed printed."""
        assert self.status == 0, str(self)
        return self.stdout.strip()

    def __str__(self):
        ending = f"{self.stdout[-3000:]}\n{self.stderr[-5000:]}"
        return f"$ {shlex.join(self.argv)}\n{ending}\nexit status {self.status}"


class Cufault:
    """The command, with a scratch folder and an environment of its own."""

    def __init__(self, path, scratch, patience):
        self.path = path
        self.patience = patience
        self.scratch = scratch
        self.folder = ROOT
        # A pytest inside must not take itself for a worker of this one.
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("PYTEST_")}
        self.environment = inherited | {
            # Replay lines name the command as a user would.
            "PATH": f"{path.parent}{os.pathsep}{os.environ['PATH']}",
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            # Tests share the machine, and JAX would take three quarters of the GPU's memory.
            "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
            "OMP_NUM_THREADS": "1",
        }

    def __call__(self, subcommand, *args, env=None):
        """Runs a subcommand that writes a report."""
        report = Path(tempfile.mkdtemp(dir=self.scratch)) / "report.json"
        run = self.bare(self.path, subcommand, "--json", report, *args, env=env)
        if report.exists():
            run.report = json.loads(report.read_text())
        return run

    def locate(self, what):
        """The shim's file, or the simulated driver's folder."""
        return self.bare(self.path, "path", what).output()

    def bare(self, *command, env=None):
        """Runs any command. Output goes to files, which a stray child can't hold open."""
        argv = [str(word) for word in command]
        with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
            process = subprocess.Popen(
                argv,
                cwd=self.folder,
                env=self.environment | (env or {}),
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
            )
            in_time = _finish(process, self.patience)
            run = Run(argv, process.returncode, _text(stdout), _text(stderr))
        assert in_time, f"still running after {self.patience} s:\n{run}"
        return run


def _finish(process, patience):
    """Whether the process ended in time. SIGTERM comes first, so that cufault ends its tests."""
    try:
        process.wait(patience)
        return True
    except subprocess.TimeoutExpired:
        process.terminate()
    try:
        process.wait(10)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
    return False


def _text(file):
    file.seek(0)
    return file.read().decode(errors="replace")
