"""Tells the shim which test is running, and which part of it."""

from __future__ import annotations

from collections.abc import Generator
from contextlib import nullcontext

import pytest

from . import cycles
from .shim import Phase, Shim

Wrapper = Generator[None, object, None]


class Phases:
    """A pytest plugin. Its wrappers are the old kind, which every pluggy knows."""

    def __init__(self, shim: Shim | None, collect_cycles: bool) -> None:
        self.collect_cycles = collect_cycles
        self._shim = shim

    def _enter(self, item: pytest.Item | None, phase: Phase) -> None:
        if self._shim is not None:
            self._shim.enter(None if item is None else item.nodeid, phase)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self) -> Wrapper:
        with cycles.small_heap() if self.collect_cycles else nullcontext():
            yield
        self._enter(None, Phase.OUTSIDE)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Wrapper:
        self._enter(item, Phase.SETUP)
        yield

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Wrapper:
        self._enter(item, Phase.CALL)
        with cycles.eager_collector() if self.collect_cycles else nullcontext():
            yield
        # Reporting a failure prints the test's objects, which may call the driver. A fault that
        # fired only there did not cause the failure.
        self._enter(item, Phase.TEARDOWN)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> Wrapper:
        self._enter(item, Phase.TEARDOWN)
        yield
