"""A side stream reads what the default stream has yet to write (pytorch/pytorch#192141)."""

import time

import torch

# Long enough that an idle GPU always wins.
HOST_WORK = 0.05


def last_square(wait):
    side = torch.cuda.Stream()
    operand, square = torch.zeros(2, 1 << 16, dtype=torch.int64, device="cuda")
    # The first turn also loads the kernels.
    for value in (3, 5):
        operand.fill_(value)
        time.sleep(HOST_WORK)
        if wait:
            side.wait_stream(torch.cuda.default_stream())
        with torch.cuda.stream(side):
            torch.mul(operand, operand, out=square)
        torch.cuda.synchronize()
    return set(square.tolist())


def test_buggy():
    assert last_square(wait=False) == {25}


def test_fixed():
    assert last_square(wait=True) == {25}
