"""Sums the first 1,024 odd numbers with PyTorch, by way of cuBLAS."""

import torch

numbers = torch.arange(1024, dtype=torch.float32).cuda().view(32, 32)
odd = (numbers @ torch.eye(32, device="cuda")) * 2 + 1
torch.cuda.synchronize()
print(int(odd.cpu().sum()))
