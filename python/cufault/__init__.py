"""Inject a CUDA driver fault for one block of a test, and prove that it fired."""

from ._injection import Injection, InjectionError, NeverFired, inject

__all__ = ["Injection", "InjectionError", "NeverFired", "inject"]
