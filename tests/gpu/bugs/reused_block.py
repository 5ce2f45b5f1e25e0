"""PyTorch hands out a block that a side stream has yet to read (meta-pytorch/torchrec#4231)."""

import time

import torch

# Long enough that an idle GPU always wins.
HOST_WORK = 0.05
SHAPE = (1 << 16,)


def last_checkpoint(record_stream):
    saver = torch.cuda.Stream()
    checkpoint = torch.zeros(SHAPE, pin_memory=True)
    # The first turn also loads the kernel.
    for value in (1.0, 2.0):
        weights = torch.full(SHAPE, value, device="cuda")
        block = weights.data_ptr()
        saver.wait_stream(torch.cuda.default_stream())
        with torch.cuda.stream(saver):
            checkpoint.copy_(weights, non_blocking=True)
        if record_stream:
            weights.record_stream(saver)
        del weights
        time.sleep(HOST_WORK)
        scratch = torch.full(SHAPE, -9.0, device="cuda")
        assert record_stream or scratch.data_ptr() == block, "the block was not reused"
        torch.cuda.synchronize()
        del scratch
    return set(checkpoint.tolist())


def test_buggy():
    assert last_checkpoint(record_stream=False) == {2.0}


def test_fixed():
    assert last_checkpoint(record_stream=True) == {2.0}
