"""Replaces pytest's test loop: collects once, then runs the tests that the runner asks for.

The two speak in lines of JSON, over two pipes. src/framework/pytest/protocol.rs is the other end.
"""

from __future__ import annotations

import gc
import json
import os
import sys
import threading
from typing import Any

import pytest
from _pytest.runner import runtestprotocol

from . import caches
from .outcome import Outcomes, printable
from .phases import Phases, Wrapper
from .shim import Shim


def _blocking_threads() -> set[threading.Thread]:
    return {thread for thread in threading.enumerate() if not thread.daemon}


def _has_children() -> bool:
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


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
        self.outcomes = Outcomes()

    def _send(self, event: str, **fields: object) -> None:
        # A forked child that falls back into pytest must not answer for its parent.
        if os.getpid() != self._pid:
            os._exit(1)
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

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool | None:
        option = session.config.option
        if option.collectonly or (session.testsfailed and not option.continue_on_collection_errors):
            return None  # pytest's own loop ends the session.
        # Nobody reads the listing of a failure here, and this style is by far the quickest.
        option.tbstyle = "native"
        items = {printable(item.nodeid): item for item in session.items}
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
        try:
            item.config.hook.pytest_runtest_protocol(item=item, nextitem=None)
        except pytest.exit.Exception as stop:
            self.outcomes.latest.outcome = "fail"
            self.outcomes.latest.message = f"pytest.exit: {stop}"
            self._finish(self.outcomes.result(), reusable=False)
            raise
        result = self.outcomes.result()
        item.own_markers[:] = markers
        self._finish(result, reusable=self._tidy(item) and _blocking_threads() <= threads)

    def _tidy(self, item: pytest.Item) -> bool:
        """Clears away what the test left behind, and says whether that worked."""
        # Held work may still use what a failed test left behind, so settle before freeing it.
        if self._shim is not None:
            self._shim.settle()
        _forget_last_run(item)
        # Otherwise this test's finalizers would run under the next test's faults. Freezing what
        # is left keeps each collection as short as the test was.
        gc.collect()
        gc.freeze()
        try:
            caches.empty()
        except Exception:
            return False
        return True

    def _finish(self, result: dict[str, object], reusable: bool) -> None:
        sys.stdout.flush()
        self._send("finished", result=result, reusable=reusable, has_children=_has_children())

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
        yield

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_teardown(self) -> Wrapper:
        self._send("entered", phase="teardown")
        yield
