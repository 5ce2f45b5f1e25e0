"""The entry point that the runner names in PYTEST_PLUGINS. PYTEST_DONT_REWRITE

The runner's settings come in CUFAULT_PYTEST. They are meant for one pytest, so that one takes
them, and the runner's additions to PYTEST_PLUGINS and PYTHONPATH, out of its environment: a pytest
that a test starts, and any other child, sees what the user set.
"""

from __future__ import annotations

import json
import os
from typing import Any

import pytest

from .phases import Phases
from .shim import Shim
from .worker import Worker

_SETTINGS = "CUFAULT_PYTEST"
_FOLDER = os.path.dirname(os.path.dirname(__file__))


def _remove_entry(variable: str, separator: str, entry: str) -> None:
    rest = [part for part in os.environ.pop(variable, entry).split(separator) if part != entry]
    if rest:
        os.environ[variable] = separator.join(rest)


class _Xdist:
    """Hands the settings on to xdist's workers."""

    def __init__(self, settings: str) -> None:
        self._settings = settings

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        if node.gateway.spec.popen:
            plugins = ",".join(filter(None, [os.environ.get("PYTEST_PLUGINS"), __name__]))
            variables = {_SETTINGS: self._settings, "PYTEST_PLUGINS": plugins}
            node.gateway.remote_exec(f"import os; os.environ.update({variables!r})").waitclose()


def pytest_addoption(pluginmanager: pytest.PytestPluginManager) -> None:
    # The first hook that a plugin gets, before any conftest.py is read.
    text = os.environ.pop(_SETTINGS, None)
    if text is None:
        return
    _remove_entry("PYTEST_PLUGINS", ",", __name__)
    _remove_entry("PYTHONPATH", os.pathsep, _FOLDER)
    settings = json.loads(text)
    shim = Shim.find()
    phases = Phases(shim, settings["collect_cycles"])
    pluginmanager.register(phases, "cufault-phases")
    pipes = settings["pipes"]
    if pipes is None:
        pluginmanager.register(_Xdist(text), "cufault-xdist")
    else:
        worker = Worker(pipes["requests"], pipes["events"], phases, shim)
        pluginmanager.register(worker, "cufault-worker")
