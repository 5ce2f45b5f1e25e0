"""Prints whether PyTorch's stream is idle soon after a launch, and the value that it computes."""

import time

import torch

values = torch.ones(1, device="cuda")
# The first turn also loads the kernel.
for _ in range(2):
    torch.cuda.synchronize()
    values.add_(1)
    time.sleep(0.2)
    idle = torch.cuda.current_stream().query()
print(idle, values.item())
