"""Advice for a matrix kernel built from CUTLASS or CuTe. It is C++, so the rules' words fit too."""

from msgspec.structs import replace

from ncu_mcp.diagnose.toolchains.base import REORDERS_SUMS, Edit, Toolchain
from ncu_mcp.diagnose.toolchains.threads import CUDA, PLAIN

_TILE = "tile (`TileShape_MNK`, or `ThreadblockShape` in the 2.x API)"
_ALIGNMENT = (
    "Make the leading dimensions multiples of 16 bytes, and raise the operands' alignment "
    "(`AlignmentA`, `AlignmentB`, and that of the epilogue) to match."
)
_WORDS = {
    Edit.ACCESS_ORDER: _ALIGNMENT,
    Edit.ACCESS_WIDTH: _ALIGNMENT,
    Edit.SHARED_LAYOUT: "Use a swizzled layout (`Swizzle`) for the tile that these lines access, "
    "or another tile shape for the epilogue.",
    Edit.FEWER_LIVE_VALUES: f"Use a smaller {_TILE}, or share it among more warps.",
    Edit.REUSE: f"Use a larger {_TILE}, with a larger part of it for each warp.",
    Edit.LARGER_TILE: f"Use a larger {_TILE}.",
    Edit.BLOCK_ORDER: "Order the tiles in groups (the scheduler's `max_swizzle_size`, or "
    "`GemmIdentityThreadblockSwizzle<8>`). From Hopper on, a larger `ClusterShape_MNK` also shares "
    "each load.",
    Edit.STAGES: "Use one more pipeline stage (`StageCount`, or `Stages` in the 2.x API), with a "
    "main loop made for this GPU: one with `cp.async` from Ampere on, and with TMA from Hopper on.",
    Edit.EPILOGUE: "Use a persistent schedule that overlaps it, such as Hopper's "
    f"`KernelTmaWarpSpecializedPingpong`, or a smaller {_TILE} so that two blocks share an SM.",
    Edit.OVERHEAD: "Use static shapes and strides where they are known, and a tile that is deeper "
    "in K, so that each round of the main loop does more.",
    Edit.BLOCK_SIZE: f"Share the {_TILE} among another number of warps.",
    Edit.RESOURCES: f"Use fewer pipeline stages, or a smaller {_TILE}.",
    Edit.MORE_BLOCKS: f"Use a smaller {_TILE}, batch the problems, or split K "
    "(`StreamKScheduler`, or `split_k_slices`)." + REORDERS_SUMS,
    Edit.WHOLE_WAVES: f"Choose a {_TILE} and a cluster shape that give whole waves, or share out "
    "the last wave with `StreamKScheduler`." + REORDERS_SUMS,
    Edit.LESS_WORK: "Try other tile and cluster shapes, stage counts and schedules, or a narrower "
    "input type.",
}

CUTLASS = replace(CUDA, name="cutlass", words=_WORDS)
# A kernel written with CuTe has its own names for these.
_BY_HAND = {
    Edit.SHARED_LAYOUT: "Use a swizzled layout (`Swizzle`) for the tile that these lines access.",
    Edit.FEWER_LIVE_VALUES: "Use a smaller tile, or share it among more warps.",
    Edit.REUSE: "Use a larger tile, with a larger part of it for each warp.",
    Edit.BLOCK_ORDER: "Schedule the tiles in square groups. From Hopper on, a larger cluster also "
    "shares each TMA load.",
    Edit.RESOURCES: "Use fewer pipeline stages, or a smaller tile.",
    Edit.LESS_WORK: _WORDS[Edit.LESS_WORK],
}
CUTE = replace(CUTLASS, words=_BY_HAND)
CUTE_DSL = Toolchain(
    name="cutlass", words=PLAIN | _BY_HAND, line_info="CuTe DSL: set `CUTE_DSL_LINEINFO=1`."
)
