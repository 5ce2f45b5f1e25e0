"""Times PyTorch loops. For each loop that its input names, it prints the microseconds a step.

An argument names the core to run on.
"""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable

import torch

Step = Callable[[], object]


def tiny_launch() -> Step:
    """A kernel so small that the GPU always waits for the host."""
    values = torch.zeros(32, device="cuda")
    return lambda: values.add_(1)


def training(width: int, batch: int, reads_loss: bool) -> Step:
    """One step of Adam on an 8-layer perceptron, with its batch uploaded from pinned memory."""
    nn = torch.nn
    layers = (nn.Sequential(nn.Linear(width, width), nn.ReLU()) for _ in range(8))
    model = nn.Sequential(*layers).cuda()
    optimizer = torch.optim.Adam(model.parameters())
    data = torch.randn(2, batch, width).pin_memory()

    def step() -> object:
        inputs, targets = data.cuda(non_blocking=True)
        optimizer.zero_grad()
        loss = nn.functional.mse_loss(model(inputs), targets)
        loss.backward()
        optimizer.step()
        return loss.item() if reads_loss else None

    return step


LOOPS: dict[str, tuple[Callable[[], Step], int]] = {
    "launches": (tiny_launch, 5000),
    "training": (lambda: training(1024, 256, reads_loss=False), 40),
    "training-reads-loss": (lambda: training(1024, 256, reads_loss=True), 40),
    "wide-training": (lambda: training(4096, 1024, reads_loss=True), 4),
}


def main() -> None:
    torch.zeros(1, device="cuda")
    if sys.argv[1:]:
        os.sched_setaffinity(0, {int(sys.argv[1])})
    steps: dict[str, Step] = {}
    for name in map(str.strip, sys.stdin):
        make, count = LOOPS[name]
        if name not in steps:
            steps[name] = make()
        step = steps[name]
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(count):
            step()
        torch.cuda.synchronize()
        print((time.perf_counter() - start) / count * 1e6, flush=True)


if __name__ == "__main__":
    main()
