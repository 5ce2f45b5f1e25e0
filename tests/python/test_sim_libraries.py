"""Unmodified cuda.core and pynvml run on the simulator, and faults bite through them."""

import json
import os
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

SUITE = Path(__file__).resolve().parents[1] / "fixtures" / "cuda_core"
# Other plugins only slow each start down.
ENVIRONMENT = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
NODES = ["kernel", "memset", "memcpy", "record"]


def on_sim(options, arguments):
    command = [os.environ["CUFAULT_BIN"], "run", "--driver", "sim", *options, "--"]
    command += [sys.executable, "-m", "pytest", *arguments]
    return subprocess.run(
        command, cwd=SUITE, env=ENVIRONMENT, capture_output=True, text=True, timeout=600
    )


def results(folder, options, arguments):
    report = folder / "report.json"
    done = on_sim(["--json", report, *options], arguments)
    assert done.returncode in (0, 1), done.stderr
    return {row["test"].split("::")[1]: row for row in json.loads(report.read_text())["results"]}


@pytest.mark.parametrize("options", [[], ["--lazy"]], ids=["bare", "lazy"])
def test_the_suite_passes(tmp_path, options):
    done = on_sim(options, ["--junit-xml", tmp_path / "junit.xml"])
    assert done.returncode == 0, done.stdout + done.stderr
    suite = ElementTree.parse(tmp_path / "junit.xml").find("testsuite")
    assert suite.get("skipped") == "0"
    assert {case.get("classname") for case in suite} == {f.stem for f in SUITE.glob("test_*.py")}


@pytest.mark.parametrize(
    ("fault", "catcher", "message"),
    [
        ("cuGraphNodeSetParams:skip", "a_definitions_update_reaches_new_execs", "was ignored"),
        ("cuGraphNodeSetParams:leak-update", "a_definitions_update_spares_older_execs", "leaked"),
        ("cuGraphExecNodeSetParams:skip", "an_execs_node_is_updated", "exec's update was ignored"),
    ],
    ids=["ignored", "leaked", "ignored-by-the-exec"],
)
def test_a_graph_mutant_is_caught_by_its_own_tests_alone(tmp_path, fault, catcher, message):
    options = ["-f", fault, "--expect", "fail", "--message", message]
    rows = results(tmp_path, options, ["test_graphs.py", "-k", "update"])
    failed = {name: row["verdict"] for name, row in rows.items() if row["outcome"] != "pass"}
    assert failed == {f"test_{catcher}[{node}]": "caught" for node in NODES}


def test_an_nvml_fault_becomes_pynvmls_own_error(tmp_path):
    options = ["-f", "nvmlDeviceGetPowerUsage:fail=GPU_IS_LOST", "--expect", "fail"]
    [row] = results(tmp_path, options, ["test_nvml.py", "-k", "sensors"]).values()
    assert row["verdict"] == "caught" and "NVMLError_GpuIsLost" in row["message"]
