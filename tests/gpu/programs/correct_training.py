"""Trains a small network from a DataLoader with workers and pinned memory, and prints each loss."""

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
data = TensorDataset(torch.randn(2560, 256), torch.randn(2560, 256))
loader = DataLoader(
    data,
    batch_size=64,
    shuffle=True,
    num_workers=2,
    pin_memory=True,
    multiprocessing_context="fork",
)
model = nn.Sequential(*(nn.Sequential(nn.Linear(256, 256), nn.Tanh()) for _ in range(8))).cuda()
optimizer = torch.optim.Adam(model.parameters())

for _ in range(2):
    losses = []
    for batch in loader:
        inputs, targets = (tensor.cuda(non_blocking=True) for tensor in batch)
        optimizer.zero_grad()
        loss = nn.functional.mse_loss(model(inputs), targets)
        loss.backward()
        optimizer.step()
        losses.append(loss.detach())
    print(torch.stack(losses).tolist())
