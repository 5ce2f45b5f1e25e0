"""Folds the reports of one test's phases into one outcome."""

from __future__ import annotations

import time
import traceback
from collections.abc import Generator, Iterator
from dataclasses import asdict, dataclass
from typing import Any

import pytest

from .phases import Wrapper

# Of a longer text, the start and the end are kept.
_TEXT_LIMIT = 1 << 18
_SEVERITY = {"pass": 0, "skip": 1, "fail": 2}
# Taken now, since tests replace it.
_clock = time.monotonic


def printable(text: str) -> str:
    """Spells out the lone surrogates that stand for bytes which are not UTF-8."""
    return text.encode("utf-8", "backslashreplace").decode()


def _clip(text: str) -> str:
    if len(text) > _TEXT_LIMIT:
        text = f"{text[: _TEXT_LIMIT // 2]}\n[...]\n{text[-_TEXT_LIMIT // 2 :]}"
    return text


def _describe(error: BaseException | None, seen: set[int]) -> Iterator[str]:
    """An exception, those that it groups and those that led to it, with no line of source."""
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield "".join(traceback.format_exception_only(type(error), error)).rstrip()
        members = getattr(error, "exceptions", None)
        for member in members if isinstance(members, tuple) else ():
            if isinstance(member, BaseException):
                yield from _describe(member, seen)
        error = error.__cause__ or (None if error.__suppress_context__ else error.__context__)


def _reason(report: pytest.TestReport, error: BaseException | None) -> str:
    if hasattr(report, "wasxfail"):
        return f"expected to fail: {report.wasxfail}".rstrip(": ")
    if isinstance(report.longrepr, tuple):
        return str(report.longrepr[2])
    if error is not None:
        return "\n".join(_describe(error, set()))
    # No exception: a strict xfail that passed, or a plugin's own judgement.
    return str(getattr(getattr(report.longrepr, "reprcrash", None), "message", report.longrepr))


@dataclass
class Outcome:
    """How a test ended. The first of its worst reports decides."""

    test: str
    outcome: str = "pass"
    phase: str = "call"
    message: str = ""
    output: str = ""

    def add(self, report: pytest.TestReport, error: BaseException | None) -> None:
        """Takes in the report of one phase or subtest, and the exception behind it."""
        outcome = "fail" if report.failed else "skip" if report.skipped else "pass"
        if _SEVERITY[outcome] > _SEVERITY[self.outcome]:
            self.outcome, self.phase = outcome, report.when or "call"
            self.message = _clip(_reason(report, error))
        elif outcome == "fail":
            self.message = _clip(f"{self.message}\n{_reason(report, error)}")
        # Each report repeats the sections of the phases before it.
        self.output = _clip("".join(f"{text}\n" for _, text in report.sections))


class Outcomes:
    """A pytest plugin that keeps the outcome of the latest test."""

    def __init__(self) -> None:
        self.latest = Outcome("")
        self._started = 0.0
        self._in_body = False

    def result(self) -> dict[str, object]:
        """The latest outcome, as the runner reads it."""
        fields = {name: printable(text) for name, text in asdict(self.latest).items()}
        return {**fields, "seconds": _clock() - self._started}

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Wrapper:
        self.latest, self._started = Outcome(item.nodeid), _clock()
        yield

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_call(self) -> Wrapper:
        self._in_body = True
        yield
        self._in_body = False

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Generator[None, Any, None]:
        report = (yield).get_result()
        # A report made inside the body is a subtest's. It can fail its test, but not skip it.
        if report.failed or not self._in_body:
            self.latest.add(report, call.excinfo.value if call.excinfo else None)
