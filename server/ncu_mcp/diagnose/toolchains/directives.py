"""Advice for loops that an OpenACC or OpenMP compiler made into kernels."""

from msgspec.structs import replace

from ncu_mcp.diagnose.toolchains.base import REORDERS_SUMS, Edit, Toolchain
from ncu_mcp.diagnose.toolchains.threads import PLAIN

_NVIDIA_LINES = "Rebuild with `-gpu=lineinfo` (nvfortran, nvc, nvc++)."


def _words(*, lanes: str, size: str, blocks: str, data: str, tile: str) -> dict[Edit, str]:
    reduce = "Use a `reduction` clause in place of atomics or a sum of your own." + REORDERS_SUMS
    return PLAIN | {
        Edit.ACCESS_ORDER: f"Make the loop over the contiguous index the innermost one of {lanes} "
        "or of a `collapse`. That index is the last in C, and the first in Fortran.",
        Edit.ACCESS_WIDTH: "Handle several adjacent elements in each iteration, and declare that "
        "the arrays don't overlap (`restrict` in C).",
        Edit.LOADS_IN_FLIGHT: "Handle several elements in each iteration, and declare that the "
        "arrays don't overlap (`restrict` in C), so that their loads can go first.",
        Edit.FEWER_LIVE_VALUES: "Replace `private` arrays with scalars, or split the loop's body.",
        Edit.PLACEMENT: f"Keep the arrays on the GPU with {data}.",
        Edit.REUSE: f"Work on tiles ({tile}), and on several outputs in each iteration.",
        Edit.BLOCK_ORDER: f"Work on tiles ({tile}), so that concurrent iterations share their "
        "data.",
        Edit.INDEX_DIVISION: "A `collapse` divides to recover its indices. Make the inner bounds "
        f"compile-time constants, or leave the innermost loop to {lanes}.",
        Edit.ATOMICS: reduce,
        Edit.REDUCTION: "Give each iteration more elements to add, and leave the rest to a "
        "`reduction` clause." + REORDERS_SUMS,
        Edit.SAME_PATH: f"Fill the warps: `collapse` short loops, and make {size} a multiple of "
        "32.",
        Edit.BLOCK_SIZE: f"Set the threads of a block with {size}.",
        Edit.RESOURCES: "Split the loop's body, so that it needs fewer registers.",
        Edit.MORE_BLOCKS: f"Expose more iterations with `collapse`, or raise {blocks}.",
        Edit.WHOLE_WAVES: f"Set {blocks} to whole waves of blocks, or `collapse` more loops.",
    }


OPENACC = Toolchain(
    name="openacc",
    line_info=_NVIDIA_LINES,
    words=_words(
        lanes="`vector`",
        size="`vector_length`",
        blocks="`num_gangs`",
        data="`enter data` and `copyin`",
        tile="the `tile` clause",
    ),
)
OPENMP = Toolchain(
    name="openmp",
    line_info=_NVIDIA_LINES,
    words=_words(
        lanes="`parallel for`",
        size="`thread_limit`",
        blocks="`num_teams`",
        data="`target enter data` and `map`",
        tile="with a loop over tiles in `teams distribute`",
    ),
)
CLANG_OPENMP = replace(OPENMP, line_info="Rebuild with clang's `-gline-tables-only`.")
