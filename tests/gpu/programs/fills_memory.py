"""Takes 256 MiB tensors until PyTorch runs out, frees them, and takes one more."""

import json

import torch

CHUNK = 256 << 20


def take():
    return torch.ones(CHUNK, dtype=torch.uint8, device="cuda")


held, refused = [], False
try:
    while len(held) < 16:
        held.append(take())
except torch.OutOfMemoryError:
    refused = True
taken = len(held)

held.clear()
torch.cuda.empty_cache()
after = int(take()[-1])
total = torch.cuda.mem_get_info()[1]
print(json.dumps({"refused": refused, "taken": taken, "after": after, "total": total}))
