"""Two kernels from torch.compile. With TORCHINDUCTOR_UNIQUE_KERNEL_NAMES=0 they share a name."""

import torch


@torch.compile
def step(large: torch.Tensor, small: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    return torch.softmax(large * 2, dim=1), torch.relu(small) + 1


large, small = torch.randn(65536, 4096, device="cuda"), torch.randn(65536, device="cuda")
for _ in range(300):
    step(large, small)
torch.cuda.synchronize()
