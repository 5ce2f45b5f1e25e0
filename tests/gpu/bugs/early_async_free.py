"""One stream frees pool memory that another has yet to read (NVlabs/cuda-oxide#619)."""

import time

import cupy
import cupyx
from cupy.cuda import runtime

# Long enough that an idle GPU always wins.
HOST_WORK = 0.05
SIZE = 1 << 20


def last_download(wait):
    owner, borrower = (cupy.cuda.Stream(non_blocking=True) for _ in range(2))
    download = cupyx.zeros_pinned(SIZE, dtype="uint8")
    # The first turn also grows the pool.
    for value in (10, 20):
        lent = runtime.mallocAsync(SIZE, owner.ptr)
        runtime.memsetAsync(lent, value, SIZE, owner.ptr)
        owner.synchronize()
        kind = runtime.memcpyDeviceToHost
        runtime.memcpyAsync(download.ctypes.data, lent, SIZE, kind, borrower.ptr)
        returned = borrower.record()
        time.sleep(HOST_WORK)
        if wait:
            owner.wait_event(returned)
        runtime.freeAsync(lent, owner.ptr)
        scratch = runtime.mallocAsync(SIZE, owner.ptr)
        assert wait or scratch == lent, "the block was not reused"
        runtime.memsetAsync(scratch, 99, SIZE, owner.ptr)
        # Freed any sooner, its pages could leave the pool under the copy.
        borrower.synchronize()
        runtime.freeAsync(scratch, owner.ptr)
        owner.synchronize()
    return set(download.tolist())


def test_buggy():
    assert last_download(wait=False) == {20}


def test_fixed():
    assert last_download(wait=True) == {20}
