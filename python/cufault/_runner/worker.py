"""Replaces pytest's test loop: collects once, then runs the tests that the runner asks for.

The two speak in lines of JSON, over two pipes. src/framework/pytest/protocol.rs is the other end.
"""

from __future__ import annotations

import dataclasses
import gc
import json
import os
import sys
import threading
from collections.abc import Generator
from typing import Any

import pytest
from _pytest.runner import runtestprotocol

from .outcome import Outcome
from .phases import Phases, Wrapper
from .shim import Shim


def _printable(text: str) -> str:
    """Spells out the lone surrogates that stand for bytes which are not UTF-8."""
    return text.encode("utf-8", "backslashreplace").decode()


def _blocking_threads() -> set[threading.Thread]:
    return {thread for thread in threading.enumerate() if not thread.daemon}


def _forget_last_run(item: Any) -> None:
    """Drops what pytest keeps on an item, so that its next run is like its first."""
    item._report_sections.clear()
    if getattr(item, "_instance", None) is not None:
        del item._instance
        item._obj = None
    # These hold the failed test's frames, and through them its device memory.
    for name in ("last_type", "last_value", "last_traceback", "last_exc"):
        vars(sys).pop(name, None)


class Worker:
    """A pytest plugin."""

    def __init__(self, requests: str, events: str, phases: Phases, shim: Shim | None) -> None:
        # Both last as long as the process.
        self._requests = os.fdopen(os.open(requests, os.O_RDONLY), "rb")
        self._events = os.fdopen(os.open(events, os.O_WRONLY), "wb")
        self._pid = os.getpid()
        self._phases = phases
        self._shim = shim
        self._outcome = Outcome()
        self._in_body = False
        self._send("started", pid=self._pid)

    def _send(self, event: str, **fields: object) -> None:
        # A forked child that falls back into pytest must not answer for its parent.
        if os.getpid() != self._pid:
            os._exit(1)
        fields = {k: _printable(v) if isinstance(v, str) else v for k, v in fields.items()}
        self._events.write(json.dumps({event: fields}).encode() + b"\n")
        self._events.flush()

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Wrapper:
        option = config.option
        # The runner spreads tests over processes itself.
        if hasattr(option, "numprocesses"):
            option.numprocesses, option.dist, option.distload, option.tx = 0, "no", False, []
        # Workers would overwrite the user's report, and empty each other's temporary folder.
        option.xmlpath = None
        if getattr(option, "basetemp", None):
            os.makedirs(option.basetemp, exist_ok=True)
            option.basetemp = os.path.join(option.basetemp, f"cufault-{self._pid}")
        yield

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._send("uncollected", id=report.nodeid, message=report.longreprtext)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool | None:
        option = session.config.option
        if option.collectonly or (session.testsfailed and not option.continue_on_collection_errors):
            return None  # pytest's own loop ends the session.
        # Nobody reads the listing of a failure here, and this style is by far the quickest.
        option.tbstyle = "native"
        items = {_printable(item.nodeid): item for item in session.items}
        self._send("collected", tests=list(items))
        for line in self._requests:
            request = json.loads(line)
            item = items.get(request["test"])
            if item is None:
                self._send("unknown")
                continue
            self._phases.collect_cycles = request["collect_cycles"]
            self._run(item)
        return True

    def _run(self, item: pytest.Item) -> None:
        markers, threads = list(item.own_markers), _blocking_threads()
        self._outcome = Outcome()
        try:
            item.config.hook.pytest_runtest_protocol(item=item, nextitem=None)
        except pytest.exit.Exception as stop:
            self._outcome.outcome, self._outcome.message = "fail", f"pytest.exit: {stop}"
            self._send("finished", **dataclasses.asdict(self._outcome), reusable=False)
            raise
        # Held work may still use what a failed test left behind, so settle before freeing it.
        if self._shim is not None:
            self._shim.settle()
        item.own_markers[:] = markers
        _forget_last_run(item)
        # Otherwise this test's finalizers would run under the next test's faults. Freezing what
        # is left keeps each collection as short as the test was.
        gc.collect()
        gc.freeze()
        sys.stdout.flush()
        reusable = _blocking_threads() <= threads
        self._send("finished", **dataclasses.asdict(self._outcome), reusable=reusable)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> bool:
        # One attempt, whatever plugin would rerun a failure. With no next item, fixtures of every
        # scope end with the test, as in a process of its own. Nothing is logged: a failure under
        # a fault does not belong in the user's `--last-failed`.
        runtestprotocol(item, log=False, nextitem=None)
        return True

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_call(self) -> Wrapper:
        self._send("entered", phase="call")
        self._in_body = True
        yield
        self._in_body = False

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_teardown(self) -> Wrapper:
        self._send("entered", phase="teardown")
        yield

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Generator[None, Any, None]:
        report = (yield).get_result()
        # A report made inside the body is a subtest's. It can fail its test, but not skip it.
        if report.failed or not self._in_body:
            self._outcome.add(report, call.excinfo.value if call.excinfo else None)
