"""Faults that a test puts on itself."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from ._runner.shim import Shim

_NO_SHIM = """\
this test injects a fault, but cufault's shim is not in the process
help: run the tests under cufault, for example `cufault run -- pytest`,
      or preload the shim yourself: `LD_PRELOAD=$(cufault path shim) pytest`"""


class InjectionError(RuntimeError):
    """The fault could not be put in place."""


class NeverFired(AssertionError):
    """The block ended without reaching its fault, so it proved nothing."""


class Injection:
    """A fault in place in this process. Made by `inject`."""

    def __init__(self, faults: str, this_thread_only: bool) -> None:
        shim = Shim.find()
        if shim is None:
            raise InjectionError(_NO_SHIM)
        try:
            self._handle = shim.inject(faults, this_thread_only)
        except ValueError as refusal:
            raise InjectionError(f"cannot inject `{faults}`: {refusal}") from None
        self.faults = faults
        self._shim = shim
        self._final_count: int | None = None

    @property
    def fired(self) -> int:
        """How many calls the fault has hit so far."""
        if self._final_count is None:
            return self._shim.fired(self._handle)
        return self._final_count

    def retract(self) -> None:
        """Takes the fault away. `fired` keeps its count."""
        if self._final_count is None:
            self._final_count = self.fired
            self._shim.retract(self._handle)

    def assert_fired(self) -> None:
        """Raises `NeverFired` unless the fault has hit a call."""
        __tracebackhide__ = True
        if not self.fired:
            raise NeverFired(f"the fault `{self.faults}` never fired")


@contextmanager
def inject(
    *faults: str, must_fire: bool = True, this_thread_only: bool = False
) -> Iterator[Injection]:
    """Injects `faults` for the length of a `with` block.

    A block that ends normally raises `NeverFired` if no fault fired, unless `must_fire` is false.
    """
    __tracebackhide__ = True
    injection = Injection(";".join(faults), this_thread_only)
    try:
        yield injection
    finally:
        injection.retract()
    if must_fire:
        injection.assert_fired()
