"""What a process that never calls the driver pays, and how the runner starts and grows."""

from __future__ import annotations

import os
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

from figures import CUFAULT, Compare, Figure, interleave
from subject import TIMEOUT, idle_shim

TEST = """
import ctypes, pytest

@pytest.mark.parametrize("index", range({count}))
def test_starts_the_driver(index):
    assert ctypes.CDLL("libcuda.so.1").cuInit(0) == 0
"""


def milliseconds(command: Sequence[str | Path], environment: Mapping[str, str]) -> float:
    """How long a command that must succeed takes."""
    variables = {**os.environ, **environment}
    start = time.perf_counter()
    # With a timeout, Python would poll for the exit, more coarsely than the times measured here.
    run = subprocess.run(command, env=variables, stdin=subprocess.DEVNULL, capture_output=True)
    spent = time.perf_counter() - start
    if run.returncode != 0:
        raise RuntimeError(f"{command} failed:\n{run.stderr.decode(errors='replace')}")
    return spent * 1e3


def _megabytes(fields: Sequence[str], environment: Mapping[str, str]) -> float:
    command = ["/bin/cat", "/proc/self/smaps_rollup"]
    text = subprocess.check_output(command, env=environment, text=True, timeout=TIMEOUT)
    rows = (line.split() for line in text.splitlines())
    return sum(int(row[1]) for row in rows if row[0] in fields) * 1024 / 1e6


def measure(scratch: Path) -> Iterator[Figure]:
    """The figures of start-up, then that of a growing suite."""
    shim = idle_shim().environment
    ms = interleave(
        {
            "bare": partial(milliseconds, ["/bin/true"], {}),
            "shim": partial(milliseconds, ["/bin/true"], shim),
        },
        400,
    )
    yield Figure("Starting `true` with the shim", "ms", ms["bare"], ms["shim"], Compare.ADDED, 0.5)

    for what, field in (("resident", "Rss:"), ("unshared", "Anonymous:")):
        mb = interleave(
            {"bare": partial(_megabytes, [field], {}), "shim": partial(_megabytes, [field], shim)},
            25,
        )
        name = f"The {what} memory of `cat` with the shim"
        yield Figure(name, "MB", mb["bare"], mb["shim"], Compare.ADDED, 1)

    yield runner_start("sim")

    def judge(count: int) -> float:
        file = scratch / f"test_{count}.py"
        file.write_text(TEST.format(count=count))
        fault = ["-f", "cuInit:fail=UNKNOWN", "--expect", "fail"]
        command = [CUFAULT, "run", "--driver", "sim", *fault, "--", sys.executable, "-m", "pytest"]
        return milliseconds([*command, file], {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"})

    few, many = interleave({"few": partial(judge, 50), "many": partial(judge, 500)}, 3).values()
    yield Figure("Judging 500 pytest tests against 50", "ms", few, many, Compare.TIMES, 10)


def runner_start(driver: str) -> Figure:
    """`cufault run -- true` beside `true`."""
    commands = {"bare": ["true"], "run": [CUFAULT, "run", "--driver", driver, "--", "true"]}
    ms = interleave({name: partial(milliseconds, argv, {}) for name, argv in commands.items()}, 50)
    name = f"`cufault run --driver {driver} -- true`"
    return Figure(name, "ms", ms["bare"], ms["run"], Compare.ADDED, 20)
