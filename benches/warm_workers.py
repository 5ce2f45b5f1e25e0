"""What warm pytest workers save, and how `mutate` grows with a suite."""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from figures import CUFAULT, Compare, Figure
from toolchain import ROOT

# Every test reaches the one mutant, and every other test catches it.
SUITE = """
import time, pytest, library

time.sleep({import_seconds})

@pytest.mark.parametrize("index", range({count}))
def test_round_trip(index):
    assert library.round_trip(7) == 7 or index % 2
"""


class Campaign(NamedTuple):
    """What a whole `cufault mutate` took, discovery and baselines included."""

    milliseconds_per_result: float
    runner_megabytes: float
    verdicts: list[tuple[str, str]]


def _mutate(scratch: Path, count: int, import_seconds: float, *options: str) -> Campaign:
    for name in ("driver.py", "library.py", "pytest.ini"):
        shutil.copy(ROOT / "tests" / "fixtures" / "pytest_suites" / name, scratch)
    suite = SUITE.format(count=count, import_seconds=import_seconds)
    (scratch / "test_suite.py").write_text(suite)
    command = [CUFAULT, "mutate", "--driver", "sim", "--json", "report.json"]
    command += [*options, "--", sys.executable, "-m", "pytest", "test_suite.py"]
    variables = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    peak, start = 0, time.perf_counter()
    with open(scratch / "log", "w") as log:
        runner = subprocess.Popen(command, cwd=scratch, env=variables, stdout=log, stderr=log)
    # The usage that `wait4` gives would be that of the largest descendant, which is pytest.
    while runner.poll() is None:
        mark = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{runner.pid}/status").read_text())
        peak = int(mark[1]) if mark else peak
        time.sleep(0.005)
    seconds = time.perf_counter() - start
    if runner.returncode != 0:
        raise RuntimeError(f"{command} failed:\n{(scratch / 'log').read_text()}")
    results = json.loads((scratch / "report.json").read_text())["results"]
    if len(results) != count:
        raise RuntimeError(f"{len(results)} results for {count} tests")
    verdicts = [(result["test"], result["verdict"]) for result in results]
    return Campaign(seconds * 1e3 / count, peak * 1024 / 1e6, verdicts)


def measure_growth(scratch: Path) -> Iterator[Figure]:
    """Time and memory for a large suite."""
    few, many = (_mutate(scratch, count, 0, "--jobs=6") for count in (1_000, 10_000))
    times = [few.milliseconds_per_result], [many.milliseconds_per_result]
    yield Figure("A result among 10,000 tests, against 1,000", "ms", *times, Compare.TIMES, 1.25)
    peak = [many.runner_megabytes]
    yield Figure("The runner's peak memory for 10,000 tests", "MB", [0], peak, Compare.ADDED, 200)


def measure_warmth(scratch: Path) -> Iterator[Figure]:
    """One round, since the cold campaign takes minutes."""
    cold, warm = (_mutate(scratch, 100, 1, "--jobs=2", *mode) for mode in (["--cold"], []))
    if cold.verdicts != warm.verdicts:
        raise RuntimeError("warm and cold verdicts differ")
    times = [cold.milliseconds_per_result], [warm.milliseconds_per_result]
    name = "A result from warm workers, against `--cold` (100 tests, 1 s to import)"
    yield Figure(name, "ms", *times, Compare.TIMES_LESS, 20)
