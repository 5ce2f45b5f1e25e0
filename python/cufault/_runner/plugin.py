"""The entry point that the runner names in PYTEST_PLUGINS. PYTEST_DONT_REWRITE

The runner's settings come in CUFAULT_PYTEST. They are meant for one pytest, so that one takes
them, and the runner's additions to PYTEST_PLUGINS and PYTHONPATH, out of its environment: a pytest
that a test starts, and any other child, sees what the user set.
"""

from __future__ import annotations

import json
import os

import pytest

from .phases import Phases
from .recorder import Recorder
from .shim import Shim
from .worker import Worker

_SETTINGS = "CUFAULT_PYTEST"
_FOLDER = os.path.dirname(os.path.dirname(__file__))


def _remove_entry(variable: str, separator: str, entry: str) -> None:
    rest = [part for part in os.environ.pop(variable, entry).split(separator) if part != entry]
    if rest:
        os.environ[variable] = separator.join(rest)


def pytest_addoption(pluginmanager: pytest.PytestPluginManager) -> None:
    # The first hook that a plugin gets, before any conftest.py is read.
    text = os.environ.pop(_SETTINGS, None)
    if text is None:
        return
    settings = {_SETTINGS: text, "PYTEST_PLUGINS": os.environ.get("PYTEST_PLUGINS", __name__)}
    _remove_entry("PYTEST_PLUGINS", ",", __name__)
    _remove_entry("PYTHONPATH", os.pathsep, _FOLDER)
    [(name, given)] = json.loads(text).items()
    shim = Shim.find()
    phases = Phases(shim, given.get("collect_cycles", False))
    role: Worker | Recorder
    if name == "worker":
        role = Worker(given["requests"], given["events"], phases, shim)
    else:
        role = Recorder(given["chosen"], given["results"], settings)
    pluginmanager.register(phases, "cufault-phases")
    pluginmanager.register(role.outcomes, "cufault-outcomes")
    pluginmanager.register(role, f"cufault-{name}")
