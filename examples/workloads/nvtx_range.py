"""A softmax inside the NVTX range `step`, and a far longer matrix product outside it."""

import torch

x = torch.randn(4096, 4096, device="cuda")
for _ in range(5):
    product = x @ x
    with torch.cuda.nvtx.range("step"):
        torch.softmax(product, dim=1)
torch.cuda.synchronize()
