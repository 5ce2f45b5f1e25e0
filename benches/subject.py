"""A program that stays alive and times one round whenever it is asked to."""

from __future__ import annotations

import os
import select
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from statistics import median

from figures import CUFAULT, interleave

TIMEOUT = 120


@dataclass
class Variant:
    """One way to run a program: the words before its command line, and added variables."""

    prefix: Sequence[str] = ()
    environment: Mapping[str, str] = field(default_factory=dict)


def under(*arguments: str) -> Variant:
    """The variant `cufault ARGUMENTS -- PROGRAM`."""
    return Variant([CUFAULT, *arguments, "--"])


def idle_shim() -> Variant:
    """The variant with the shim preloaded, and nothing asked of it."""
    shim = subprocess.check_output([CUFAULT, "path", "shim"], text=True, timeout=TIMEOUT)
    return Variant(environment={"LD_PRELOAD": shim.strip()})


class Subject:
    """Answers each line of its input with a number, and exits at the end of its input."""

    def __init__(self, command: Sequence[str | Path], environment: Mapping[str, str]) -> None:
        self._errors = tempfile.TemporaryFile("w+")
        self._process = subprocess.Popen(
            command,
            env={**os.environ, **environment},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            text=True,
        )

    def ask(self, request: str) -> float:
        """Has it run one round."""
        requests, answers = self._process.stdin, self._process.stdout
        assert requests and answers
        print(request, file=requests, flush=True)
        answer = answers.readline() if select.select([answers], [], [], TIMEOUT)[0] else ""
        if not answer:
            raise self._failure("gave no answer")
        return float(answer)

    def peak_memory(self) -> float:
        """The sum of the most that each of its processes has had resident so far, in MB."""
        return _peak_bytes(self._process.pid) / 1e6

    def __enter__(self) -> Subject:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        with self._errors:
            try:
                self._process.communicate(timeout=5 if failure else TIMEOUT)
            except subprocess.TimeoutExpired:
                self._process.terminate()
            if self._process.returncode != 0 and not failure:
                raise self._failure("did not end well")

    def _failure(self, what: str) -> RuntimeError:
        self._errors.seek(0)
        return RuntimeError(f"{self._process.args!r} {what}:\n{self._errors.read()}")


def _peak_bytes(pid: int) -> int:
    process = Path("/proc", str(pid))
    own = int((process / "status").read_text().split("VmHWM:")[1].split()[0]) * 1024
    lists = (file.read_text() for file in process.glob("task/*/children"))
    return own + sum(_peak_bytes(int(child)) for children in lists for child in children.split())


class Contest:
    """One program, running in each of several variants."""

    def __init__(self, subjects: Mapping[str, Sequence[Subject]]) -> None:
        self.subjects = subjects

    def rounds(self, request: str, count: int, *names: str) -> dict[str, list[float]]:
        """Samples of the named variants, or of all, after a round that warms them up."""

        def sample(name: str) -> float:
            return median(subject.ask(request) for subject in self.subjects[name])

        variants = {name: partial(sample, name) for name in names or self.subjects}
        return {name: all[1:] for name, all in interleave(variants, count + 1).items()}


@contextmanager
def contest(
    command: Sequence[str | Path], variants: Mapping[str, Variant], copies: int = 1
) -> Iterator[Contest]:
    """Starts `copies` processes of each variant. A sample is the median over the copies, since the
    same program is a little faster or slower in each process, by the luck of its memory layout."""
    with ExitStack() as stack:
        yield Contest(
            {
                name: [
                    stack.enter_context(Subject([*variant.prefix, *command], variant.environment))
                    for _ in range(copies)
                ]
                for name, variant in variants.items()
            }
        )
