"""Accumulates into torch.empty as if it were torch.zeros, which a new allocation often is."""

import torch

totals = torch.empty(1024, device="cuda")
totals += 1
assert totals.sum().item() == 1024, f"the sum is {totals.sum().item()}"
