"""Runs a function that torch.compile turns into a Triton kernel, replayed from a CUDA graph."""

import torch


@torch.compile(mode="reduce-overhead")
def step(values):
    return (values * 3 + 1) % 1009


values = torch.arange(4096, device="cuda")
for _ in range(10):
    torch.compiler.cudagraph_mark_step_begin()
    values = step(values).clone()
    print(values.sum().item())
