"""Made-up JSON reports, and `cufault report` to turn them into the other formats."""

import json
import os
import shlex
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SAVED = ROOT / "tests/fixtures/saved-by-0.1"

HOSTILE = (
    "</script><script>window.owned=1</script><img src=x onerror=window.owned=1><!-- ]]> &amp;"
    " \"double\" 'single' | a\\|b `tick` ``` $(touch owned) **bold** [link](http://x) %0A a:b,c"
    " ##[error]\n::error::second line\r\x1b[31m\x00\x08\u202e\uffff é"
)
# How the end of it reads where control characters are spelled out.
SPELLED = r"\r\x1b[31m\x00\x08\u{202e}\u{ffff} é"
ON_ONE_LINE = HOSTILE.split("\n")[0] + r"\n::error::second line" + SPELLED

TIMELINE = {
    "lanes": [
        {"kind": "thread", "process": 7, "name": "main thread"},
        {"kind": "stream", "process": 7, "name": "stream 1"},
    ],
    "spans": [
        {"lane": 0, "name": "cuLaunchKernel", "start": 0, "duration": 1000},
        {"lane": 1, "name": "held fill", "start": 500, "duration": 9000},
        {"lane": 1, "name": "held copy", "start": 2000, "duration": 9000},
        {"lane": 0, "name": "cuStreamSynchronize", "start": 3000, "duration": 10, "fault": "skip"},
    ],
}


def result(case, test, verdict, **more):
    return {
        "case": case,
        "faults": ["cuStreamSynchronize:skip"],
        "test": test,
        "lazy": True,
        "expect": "fail",
        "outcome": "fail" if verdict == "caught" else "pass",
        "verdict": verdict,
        "green": verdict in ("caught", "tolerated"),
        "fired": 1,
        "site": "pkg/buffer.py:88",
        "seconds": 0.25,
        "replay": shlex.join(["cufault", "run", "--", "pytest", test]),
        **more,
    }


def mutant(line, text="stream.sync()", file="pkg/buffer.py"):
    source = {"file": file, "line": line, "text": text, "before": ["above"], "after": ["below"]}
    site = f"{file}:{line}"
    change = {"operator": "skip-stream-sync", "call": "cuStreamSynchronize"}
    return change | {"site": site, "source": source}


def report(results, **more):
    return {"version": 1, "driver": "sim", "seed": 7, "shard": "0/1", "results": results, **more}


def mutation_report():
    """A mutant that is killed, one that survives and one that is inert."""
    results = [
        result("killed one", "t.py::strong", "caught", mutant=mutant(2)),
        result("killed one", "t.py::weak", "missed", mutant=mutant(2)),
        result("survivor", "t.py::weak", "missed", mutant=mutant(9, "  event.sync()")),
        result("idle", "t.py::idle", "inert", mutant=mutant(20), green=True),
    ]
    results[2]["timeline"] = TIMELINE
    return report(results, kind="mutate")


def hostile_report():
    """Every text in it is hostile."""
    lane = {"kind": "thread", "process": 1, "name": HOSTILE}
    span = {"lane": 0, "name": HOSTILE, "start": 0, "duration": 1, "fault": HOSTILE}
    everywhere = {
        **dict.fromkeys(["site", "message", "reason"], HOSTILE),
        **dict.fromkeys(["faults", "explanation"], [HOSTILE]),
        "mutant": mutant(5, HOSTILE, HOSTILE),
        "leaks": [{"resource": HOSTILE, "count": 1, "site": HOSTILE}],
        "timeline": {"lanes": [lane], "spans": [span]},
    }
    return report([result(HOSTILE, HOSTILE, "missed", **everywhere)], title=HOSTILE)


def large_report(cases=50, tests=1000):
    verdicts = ["caught", "missed", "caught", "tolerated", "unreached"]
    return report(
        [
            result(f"case {case}", f"tests/test_many.py::test_{test}", verdicts[(case + test) % 5])
            for case in range(cases)
            for test in range(tests)
        ]
    )


def run_report(folder, saved, *options, **environment):
    (folder / "saved.json").write_text(json.dumps(saved))
    command = [os.environ["CUFAULT_BIN"], "report", "saved.json", *options]
    environment = {k: v for k, v in os.environ.items() if "GITHUB_" not in k} | environment
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, timeout=180)
    assert done.returncode in (0, 1, 3), done.stderr
    return done


def convert(folder, saved, option, name="converted"):
    run_report(folder, saved, option, name)
    return folder / name
