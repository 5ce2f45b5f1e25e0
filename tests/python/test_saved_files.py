"""Files that earlier releases wrote. Every later release must open them whole."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from saved_reports import ROOT, SAVED, run_report

STATUSES = {"matrix": 0, "mutate": 0, "run": 0, "shake": 1, "sweep": 0, "trace": 0, "partial": 1}


def shaped_like(saved, read):
    """What was read, without the keys that later releases add."""
    if isinstance(saved, dict):
        return {key: shaped_like(value, read[key]) for key, value in saved.items()}
    if isinstance(saved, list):
        assert len(read) == len(saved)
        return list(map(shaped_like, saved, read))
    return read


@pytest.mark.parametrize("name", STATUSES)
def test_a_saved_report_opens_whole(tmp_path, name):
    saved = json.loads((SAVED / f"{name}.json").read_text())
    done = run_report(tmp_path, saved, "--json", "-")
    assert done.returncode == STATUSES[name]
    assert shaped_like(saved, json.loads(done.stdout)) == saved


def test_the_saved_plan_means_what_it_meant(tmp_path):
    project = shutil.copytree(ROOT / "tests/deploy/project", tmp_path / "project")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    command = [os.environ["CUFAULT_BIN"], "matrix", SAVED / "plan.toml", "--json", "now.json"]
    subprocess.run(command, cwd=project, env=os.environ | {"PATH": path}, check=True, timeout=600)

    def meaning(file):
        report = json.loads(file.read_text())
        keys = ["case", "faults", "test", "lazy", "expect", "verdict", "accepted", "reason"]
        return report["seed"], [[row.get(key) for key in keys] for row in report["results"]]

    assert meaning(project / "now.json") == meaning(SAVED / "matrix.json")
