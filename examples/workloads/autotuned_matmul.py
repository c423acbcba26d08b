"""A Triton matrix product, whose first launches are the autotuner's candidates."""

import torch
import triton
import triton.language as tl

N = 4096
CANDIDATES = [
    triton.Config({"tile": tile}, num_warps=warps)
    for tile, warps in ((16, 1), (32, 2), (128, 8), (64, 4))
]


@triton.autotune(CANDIDATES, key=["n"])
@triton.jit
def matmul(a: tl.tensor, b: tl.tensor, c: tl.tensor, n: int, tile: tl.constexpr) -> None:
    rows = tl.program_id(0) * tile + tl.arange(0, tile)[:, None]
    columns = tl.program_id(1) * tile + tl.arange(0, tile)[None, :]
    steps = tl.arange(0, 32)
    total = tl.zeros((tile, tile), tl.float32)
    for start in range(0, n, 32):
        left = tl.load(a + rows * n + start + steps[None, :])
        right = tl.load(b + (start + steps[:, None]) * n + columns)
        total += tl.dot(left, right)
    tl.store(c + rows * n + columns, total)


if __name__ == "__main__":
    a, b = torch.randn(2, N, N, device="cuda", dtype=torch.float16)
    c = torch.empty(N, N, device="cuda")
    for _ in range(300):
        matmul[lambda chosen: (N // chosen["tile"], N // chosen["tile"])](a, b, c, N)
    torch.cuda.synchronize()
    print("The autotuner chose", matmul.best_config)
