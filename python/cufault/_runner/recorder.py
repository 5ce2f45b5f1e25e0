"""Looks on while pytest runs as usual, and writes down how each test ended."""

from __future__ import annotations

import json
import os
from typing import Any

import pytest

from .outcome import Outcomes, printable
from .phases import Wrapper


class Recorder:
    """A pytest plugin."""

    def __init__(self, chosen: str | None, results: str, settings: dict[str, str]) -> None:
        self.outcomes = Outcomes()
        self._chosen = chosen
        self._results = results
        self._settings = settings

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        """Hands the runner's settings on to one of xdist's workers."""
        if node.gateway.spec.popen:
            node.gateway.remote_exec(
                f"import os; os.environ.update({self._settings!r})"
            ).waitclose()

    def pytest_collection_modifyitems(
        self, config: pytest.Config, items: list[pytest.Item]
    ) -> None:
        if self._chosen is not None:
            with open(self._chosen, "rb") as file:
                ids = set(json.load(file))
            config.hook.pytest_deselected(
                items=[item for item in items if printable(item.nodeid) not in ids]
            )
            items[:] = [item for item in items if printable(item.nodeid) in ids]

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self) -> Wrapper:
        ended = yield
        # An interrupted test has no outcome.
        if getattr(ended, "excinfo", None) is None:
            # One write to the end, since xdist's workers share the file.
            descriptor = os.open(self._results, os.O_WRONLY | os.O_APPEND)
            os.write(descriptor, json.dumps(self.outcomes.result()).encode() + b"\n")
            os.close(descriptor)
