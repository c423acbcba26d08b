"""A step in which three kernels matter. One of them also runs on a small input."""

import torch

large, small = torch.randn(16384, 4096, device="cuda"), torch.randn(64, 4096, device="cuda")
for _ in range(300):
    torch.softmax(small, dim=1)
    torch.softmax(large, dim=1)
    torch.nn.functional.layer_norm(large, (4096,))
    torch.tanh(large)
torch.cuda.synchronize()
