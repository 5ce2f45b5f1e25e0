"""The host reads pinned memory that a download has yet to fill (vllm-project/vllm#36013)."""

import time

import torch

# Long enough that an idle GPU always wins.
HOST_WORK = 0.05


def last_tokens(wait):
    tokens = torch.zeros(1 << 16, dtype=torch.int64, device="cuda")
    staging = torch.zeros(1 << 16, dtype=torch.int64, pin_memory=True)
    downloaded = torch.cuda.Event()
    # The first turn also loads the kernel.
    for _ in range(2):
        torch.cuda.synchronize()
        tokens += 21
        staging.copy_(tokens, non_blocking=True)
        downloaded.record()
        time.sleep(HOST_WORK)
        if wait:
            downloaded.synchronize()
        seen = set(staging.tolist())
    torch.cuda.synchronize()
    return seen


def test_buggy():
    assert last_tokens(wait=False) == {42}


def test_fixed():
    assert last_tokens(wait=True) == {42}
