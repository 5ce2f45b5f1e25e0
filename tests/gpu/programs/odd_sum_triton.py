"""Sums the first 1,024 odd numbers with Triton. PyTorch only copies: it launches nothing."""

import torch
import triton
import triton.language as tl


@triton.jit
def make_odd(numbers, BLOCK: tl.constexpr):
    places = numbers + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(places, tl.load(places) * 2 + 1)


numbers = torch.arange(1024).cuda()
make_odd[(4,)](numbers, BLOCK=256)
print(int(numbers.cpu().sum()))
