"""A step that is launched once as a warm-up, and from then on as a CUDA graph."""

import torch

x = torch.randn(8192, 4096, device="cuda")
torch.softmax(x, dim=1).relu()
torch.cuda.synchronize()

graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    torch.softmax(x, dim=1).relu()
for _ in range(300):
    graph.replay()
torch.cuda.synchronize()
