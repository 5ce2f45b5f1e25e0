"""The latch window, with Python's own cycle collector as the source of the stray free.

Both tests pass as they are. Under `--profile finalizer` the collector runs at every chance, and
the old one sits out its latch.
"""

import contextlib
import ctypes
import gc
import time
from pathlib import Path

import pytest
from cuda.bindings import driver

PTX = Path(__file__).resolve().parents[3] / "kernels" / "kernels.ptx"
LATCH_SECONDS = 1.0


class DriverError(RuntimeError):
    pass


def checked(returned):
    code, *values = returned
    if code != driver.CUresult.CUDA_SUCCESS:
        raise DriverError(code.name)
    return values[0] if values else None


class CyclicBuffer:
    """Device memory that refers to itself, so that only the cycle collector frees it."""

    def __init__(self):
        self.pointer = checked(driver.cuMemAlloc(64))
        self.owner = self

    def __del__(self):
        driver.cuMemFree(self.pointer)


class Latch:
    """A kernel that holds a stream until the host lets go, or until its timeout."""

    def __init__(self):
        module = checked(driver.cuModuleLoadData(PTX.read_bytes() + b"\0"))
        self.kernel = checked(driver.cuModuleGetFunction(module, b"cufault_latch"))
        self.address = checked(driver.cuMemHostAlloc(4, driver.CU_MEMHOSTALLOC_DEVICEMAP))
        self.released = ctypes.c_uint32.from_address(self.address)

    def hold(self, stream):
        self.released.value = 0
        values = (self.address, int(LATCH_SECONDS * 1e9))
        arguments = (values, (ctypes.c_void_p, ctypes.c_uint64))
        checked(driver.cuLaunchKernel(self.kernel, 1, 1, 1, 1, 1, 1, 0, stream, arguments, 0))

    def release(self):
        self.released.value = 1


@pytest.fixture
def stream():
    checked(driver.cuInit(0))
    device = checked(driver.cuDeviceGet(0))
    checked(driver.cuCtxSetCurrent(checked(driver.cuDevicePrimaryCtxRetain(device))))
    stream = checked(driver.cuStreamCreate(driver.CUstream_flags.CU_STREAM_NON_BLOCKING))
    # A fresh allocation count keeps the collector's own schedule away from the window.
    gc.collect()
    yield stream
    checked(driver.cuStreamSynchronize(stream))
    gc.collect()
    checked(driver.cuStreamDestroy(stream))


def recorded(stream):
    event = checked(driver.cuEventCreate(0))
    checked(driver.cuEventRecord(event, stream))
    return event


@contextlib.contextmanager
def window(latch, stream):
    """Holds the stream with the collector off, and says so if a call blocked all the same."""
    was_enabled = gc.isenabled()
    gc.disable()
    opened = time.monotonic()
    try:
        latch.hold(stream)
        yield
    finally:
        latch.release()
        seconds = time.monotonic() - opened
        if was_enabled:
            gc.enable()
        assert seconds < LATCH_SECONDS, f"a call blocked for {seconds:.1f} s in the latch window"


def test_window_old(stream):
    latch, start, scratch = Latch(), recorded(stream), CyclicBuffer()
    latch.hold(stream)
    del scratch
    end = recorded(stream)
    with pytest.raises(DriverError, match="NOT_READY"):
        checked(driver.cuEventElapsedTime(start, end))
    latch.release()


def test_window_new(stream):
    latch, start, scratch = Latch(), recorded(stream), CyclicBuffer()
    with window(latch, stream):
        del scratch
        end = recorded(stream)
        with pytest.raises(DriverError, match="NOT_READY"):
            checked(driver.cuEventElapsedTime(start, end))
