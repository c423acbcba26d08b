"""Reports up to 2020 store a grid in threads, and today's `ncu` prints it as it was stored."""

import math

from ncu_mcp.report.model import Dim3

BLOCK_COUNT = "launch__grid_size"


def grid_in_blocks(grid: Dim3 | None, block: Dim3 | None, block_count: float | None) -> Dim3 | None:
    """`grid`, divided by `block` if that is what agrees with the launch's count of blocks."""
    if not (grid and block and block_count) or math.prod(grid) != block_count * math.prod(block):
        return grid
    x, y, z = (threads // size for threads, size in zip(grid, block, strict=True))
    return (x, y, z) if x * y * z == block_count else grid
