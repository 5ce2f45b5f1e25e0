"""Captures work on two streams into a CUDA graph, and replays it with new inputs."""

import torch

given = torch.zeros(4096, dtype=torch.int64, device="cuda")
side = torch.cuda.Stream()


def step():
    main = torch.cuda.current_stream()
    side.wait_stream(main)
    with torch.cuda.stream(side):
        tripled = given * 3
    squared = given * given
    main.wait_stream(side)
    return (tripled + squared).sum()


step()
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    total = step()

totals = []
for value in range(20):
    given.fill_(value)
    graph.replay()
    totals.append(total.clone())
print(torch.stack(totals).tolist())
