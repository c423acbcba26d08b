"""Advice for a Triton kernel, whose compiler decides its threads and its shared memory."""

from ncu_mcp.diagnose.toolchains.base import (
    CHANGES_RESULTS,
    LOWERS_ACCURACY,
    REORDERS_SUMS,
    Edit,
    Toolchain,
)

_HINTS = "`tl.multiple_of` and `tl.max_contiguous`"

TRITON = Toolchain(
    name="triton",
    line_info="Triton: set `TRITON_DISABLE_LINE_INFO=0` and clear its cache.",
    has_any_block_size=False,
    words={
        Edit.ACCESS_ORDER: "Let one axis of each block run along the tensor's contiguous "
        "dimension, 32 elements or more, or make the tensor contiguous first. If the offsets are "
        f"computed or loaded, declare their runs with {_HINTS}.",
        Edit.ACCESS_WIDTH: "Triton widens an access only where it can prove alignment. Pass sizes "
        f"and strides that are multiples of 16, or declare it with {_HINTS}. Drop masks that the "
        "sizes make needless, and give each thread 16 bytes: a larger block or a lower "
        "`num_warps`.",
        Edit.SHARED_LAYOUT: "Triton lays out shared memory itself, for `tl.dot`, `tl.trans`, "
        "reductions and changes of layout. Load each operand in the orientation in which it is "
        "used, or try other block sizes and another `num_warps`.",
        Edit.FEWER_LIVE_VALUES: "The blocks don't fit in registers. Use smaller block sizes or a "
        "higher `num_warps`, loop over a long row in pieces, and remove any `maxnreg`.",
        Edit.PLACEMENT: "Move the tensors to the GPU that runs the kernel before the call, in "
        "place of passing pinned host memory or another GPU's.",
        Edit.REUSE: "Compute a larger, two-dimensional block of outputs in each program, so that "
        "each loaded value is used more often. Write a matrix product with `tl.dot`."
        + CHANGES_RESULTS,
        Edit.IN_REGISTERS: "Reductions and changes of layout go through shared memory. Do fewer of "
        "them in the loop, or lower `num_warps`.",
        Edit.ONE_PASS: "Load the whole row as one block, and use it for all the passes.",
        Edit.LOAD_ONCE: "Load many rounds' worth as one block, before the rounds that use them.",
        Edit.LARGER_TILE: "Raise the block sizes of the output, and `num_warps` with them.",
        Edit.TENSOR_CORES_EXACTLY: "Write the sum of products with `tl.dot`.",
        Edit.COMPUTE_ONCE: "Compute these values once into a tensor and load them, or let each "
        "program keep them for several rows.",
        Edit.LARGER_BLOCKS: "Use a larger block size, or give each program several rows.",
        Edit.EVEN_ROWS: "Split the long rows into pieces of one size, with a program for each, and "
        "combine their results afterwards." + REORDERS_SUMS,
        Edit.BLOCK_ORDER: "Map program ids to tiles in groups of rows (`tl.swizzle2d`, with a "
        "group size such as 8), or use larger blocks, so that concurrent programs share their data "
        "in L2.",
        Edit.LOADS_IN_FLIGHT: "Put more loads in flight: use a larger block for each program, and "
        "pipeline a loop over loads with `tl.range(..., num_stages=3)`.",
        Edit.STAGES: "Raise `num_stages` by one. Triton copies ahead only where it can prove "
        f"alignment, so pass strides that are multiples of 16, or declare it with {_HINTS}.",
        Edit.EPILOGUE: "Lower `num_stages` or the block sizes until two programs share an SM. Or "
        "loop over the tiles in one program for each SM, with `tl.range(..., flatten=True)`, and "
        "store through `tl.make_tensor_descriptor`.",
        Edit.PRECISION: "Convert `tl.float64` values to `tl.float32` after loading them, or store "
        "the tensors so." + CHANGES_RESULTS,
        Edit.FUNCTIONS: "Work out a reciprocal once and multiply by it, use `tl.exp2` with a "
        "scaled argument, and move what doesn't change out of the loop." + LOWERS_ACCURACY,
        Edit.INDEX_DIVISION: "Make the divisors of `//` and `%` `tl.constexpr`, or take the "
        "indices from a grid of more dimensions (`tl.program_id`).",
        Edit.TENSOR_CORES: "If this is a matrix product, use `tl.dot` on `tl.bfloat16` or "
        '`tl.float16` inputs, or with `input_precision="tf32"`.' + CHANGES_RESULTS,
        Edit.OVERHEAD: "Make sizes and strides `tl.constexpr`, drop masks that they make needless, "
        "advance pointers in the loop in place of working them out again, and use larger blocks.",
        Edit.CODE_SIZE: "Shrink the hot loop: use `tl.range` in place of `tl.static_range`, and "
        "smaller blocks or a higher `num_warps`.",
        Edit.SAME_PATH: "Masks leave much of each block unused. Choose block sizes nearer to the "
        "data's, give a program several short rows, or lower `num_warps`.",
        Edit.ATOMICS: "Reduce within the program first (`tl.sum`), and call `tl.atomic_add` once "
        "for each address. Or store partial sums for a second kernel." + REORDERS_SUMS,
        Edit.REDUCTION: "Keep a block of partial sums through the loop, and call `tl.sum` once "
        "after it. A lower `num_warps` also shortens each reduction." + REORDERS_SUMS,
        Edit.BARRIERS: "Triton synchronises at reductions and changes of layout. Move those out of "
        "the loop, or lower `num_warps` so that more programs share an SM.",
        Edit.BLOCK_SIZE: "Change `num_warps`, each of which is 32 threads.",
        Edit.RESOURCES: "Use smaller block sizes. A lower `num_stages` frees shared memory, and "
        "`maxnreg` caps the registers.",
        Edit.MORE_BLOCKS: "Launch more programs: use smaller block sizes, or split a long "
        "reduction over a further axis of the grid." + REORDERS_SUMS,
        Edit.BATCHING: "This launch is mostly fixed cost. Give it more work, fuse it with a "
        "neighbour, or replay it in a CUDA graph.",
        Edit.WHOLE_WAVES: "Choose block sizes that give whole waves of programs or many more of "
        "them, or loop over the tiles in one program for each SM.",
        Edit.EVEN_BLOCKS: "Give the longest programs the lowest ids (under a causal mask, reverse "
        "`tl.program_id`), or use smaller blocks.",
        Edit.LESS_WORK: "Give it less work, by fusing it with a neighbour or with a narrower type. "
        "Below a roof, also autotune the block sizes, `num_warps` and `num_stages`.",
    },
)
