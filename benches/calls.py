"""What the shim adds to one call, and how that grows, on a driver whose calls do nothing."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from unittest import mock

from figures import Compare, Figure, interleave
from subject import Subject, Variant, contest, under
from toolchain import PROGRAMS, build

ROUNDS = 15
CALLS = 1_000_000
CORES = len(os.sched_getaffinity(0))

# Faults on the timed call that are looked at every time, and never fire.
NTH = "cuEventQuery:fail=UNKNOWN,nth=4000000000"
CHANCE = "cuEventQuery:fail=UNKNOWN,p=0.000000000000001"


def event_queries(scratch: Path) -> Path:
    """Builds the timed program."""
    return build(PROGRAMS / "event_queries.c", scratch / "event_queries", "-ldl")


def measure(scratch: Path) -> Iterator[Figure]:
    """The figures of one call, then those of scale."""
    flags = ["-shared", "-fPIC", "-Wl,-Bsymbolic,-soname,libcuda.so.1"]
    build(PROGRAMS / "null_driver.c", scratch / "libcuda.so.1", *flags)
    program = event_queries(scratch)
    with mock.patch.dict(os.environ, LD_LIBRARY_PATH=str(scratch)):
        yield from _one_call(program)
        yield from _more_threads_and_faults(program)
        yield from _more_calls(program, scratch / "trace.json")


def _one_call(program: Path) -> Iterator[Figure]:
    variants = {
        "bare": Variant(),
        "unnamed": under("run", "-f", "cuMemAlloc:fail=OUT_OF_MEMORY"),
        "nth": under("run", "-f", NTH),
        "p": under("run", "-f", CHANCE),
        "trace": under("trace"),
    }
    with contest([program], variants) as running:
        for door in ("dlsym", "cuGetProcAddress"):
            own = running.rounds(f"{door} 0 0", 1)
            if [name for name in own if own[name] == [1]] != ["bare", "unnamed"]:
                raise RuntimeError(f"the wrong variants got the driver's own pointer: {own}")
            ns = running.rounds(f"{door} 1 {CALLS}", ROUNDS, "bare", "unnamed")
            name = f"A call that no fault names, by `{door}` (the driver's own pointer)"
            yield Figure(name, "ns", ns["bare"], ns["unnamed"], Compare.ADDED)

        for threads, where in ((1, "one thread"), (CORES, f"{CORES} threads")):
            ns = running.rounds(f"dlsym {threads} {CALLS}", ROUNDS, "bare", "nth", "p", "trace")
            for filter in ("nth", "p"):
                name = f"A named call that `{filter}` lets pass, {where}"
                yield Figure(name, "ns", ns["bare"], ns[filter], Compare.ADDED, 10)
            yield Figure(
                f"A traced call, {where}", "ns", ns["bare"], ns["trace"], Compare.ADDED, 25
            )


def _more_threads_and_faults(program: Path) -> Iterator[Figure]:
    variants = {
        "trace": under("trace"),
        "few": under("run", "-f", ";".join(f"{NTH}{index}" for index in range(5))),
        "many": under("run", "-f", ";".join(f"{NTH}{index}" for index in range(50))),
    }
    with contest([program], variants) as running:
        (subject,) = running.subjects["trace"]
        ms = interleave(
            {str(n): partial(_total_ms, subject, n, CALLS // 10) for n in (6, 60)}, ROUNDS
        )
        name = "60 traced threads against 6, CPU time"
        yield Figure(name, "ms", ms["6"], ms["60"], Compare.TIMES, 10)

        ns = running.rounds(f"dlsym 1 {CALLS // 10}", ROUNDS, "few", "many")
        name = "50 faults on one call against 5"
        yield Figure(name, "ns", ns["few"], ns["many"], Compare.TIMES, 10)


def _total_ms(subject: Subject, threads: int, calls: int) -> float:
    return subject.ask(f"dlsym {threads} {calls}") * threads * calls / 1e6


def _more_calls(program: Path, report: Path) -> Iterator[Figure]:
    memory: dict[int, list[float]] = {10**7: [], 10**8: []}

    def trace(calls: int) -> float:
        start = time.perf_counter()
        with contest([program], {"trace": under("trace", "--json", str(report))}) as running:
            (subject,) = running.subjects["trace"]
            subject.ask(f"dlsym 1 {calls}")
            memory[calls].append(subject.peak_memory())
        spent = time.perf_counter() - start
        counts = {call["name"]: call["count"] for call in json.loads(report.read_text())["calls"]}
        if counts["cuEventQuery"] != calls:
            raise RuntimeError(f"{calls} calls were counted as {counts['cuEventQuery']}")
        return spent * 1e3

    few, many = interleave({str(calls): partial(trace, calls) for calls in memory}, 3).values()
    name = "Tracing 100 million calls against 10 million (counts exact)"
    yield Figure(name, "ms", few, many, Compare.TIMES, 10)
    name = "... and the peak memory of runner and program"
    yield Figure(name, "MB", memory[10**7], memory[10**8], Compare.ADDED)
