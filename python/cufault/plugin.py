"""The installed pytest plugin: the `cufault` marker and the `inject_fault` fixture."""

from __future__ import annotations

import sys
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack
from typing import Any

import pytest

from ._injection import Injection, NeverFired, inject
from ._runner.shim import Shim

# The `inject` blocks that end with the test's body.
_BLOCKS = pytest.StashKey[ExitStack]()


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests() -> None:
    # Bindings cache the driver's pointers at their first call, often in a conftest.py, long before
    # a test says which call it wants to break.
    shim = Shim.find()
    if shim is not None:
        shim.hook("*")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "cufault(*faults, must_fire=True, this_thread_only=False): "
        "inject CUDA driver faults while the test's body runs",
    )


def _abandon(blocks: ExitStack) -> None:
    """Ends the blocks of a body that failed or never ran, in which nothing had to fire."""
    blocks.__exit__(GeneratorExit, GeneratorExit(), None)


# The old kind of wrapper. The new kind would stop every pytest whose pluggy is older than 1.1.
@pytest.hookimpl(hookwrapper=True, trylast=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, Any, None]:
    __tracebackhide__ = True
    with item.stash.get(_BLOCKS, None) or ExitStack() as blocks:
        for marker in item.iter_markers("cufault"):
            blocks.enter_context(inject(*marker.args, **marker.kwargs))
        ended = yield
        if ended.excinfo is not None:
            _abandon(blocks)
        try:
            blocks.close()
        except NeverFired as error:
            if hasattr(ended, "force_exception"):
                ended.force_exception(error)
            else:
                ended._excinfo = sys.exc_info()


@pytest.fixture
def inject_fault(request: pytest.FixtureRequest) -> Iterator[Callable[..., Injection]]:
    """A function like `cufault.inject`, whose faults last until the test's body ends."""
    with ExitStack() as blocks:
        request.node.stash[_BLOCKS] = blocks
        yield lambda *faults, **options: blocks.enter_context(inject(*faults, **options))
        _abandon(blocks)
