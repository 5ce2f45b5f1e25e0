"""Running cufault on the pytest suites in tests/fixtures."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SUITES = ROOT / "tests" / "fixtures" / "pytest_suites"
CUFAULT = os.environ["CUFAULT_BIN"]
PYTEST = [sys.executable, "-m", "pytest"]


def run(command, cwd=SUITES, text=None, **variables):
    """Runs `command` with `text` as its input, and with `cufault` on its PATH."""
    path = f"{Path(CUFAULT).parent}:{os.environ['PATH']}"
    variables = {**os.environ, "PATH": path, **variables}
    return subprocess.run(
        command, cwd=cwd, env=variables, input=text, capture_output=True, text=True, timeout=300
    )


def by_name(report):
    """A report's results, by the tests' own names."""
    return {result["test"].split("::", 1)[1]: result for result in report["results"]}


def verdicts(results):
    return {name: result["verdict"] for name, result in results.items()}
