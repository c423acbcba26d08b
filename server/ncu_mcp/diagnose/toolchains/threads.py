"""Advice for languages in which the user writes one thread's code, as in CUDA C++."""

from ncu_mcp.diagnose.toolchains.base import (
    CHANGES_RESULTS,
    LOWERS_ACCURACY,
    REORDERS_SUMS,
    Edit,
    Toolchain,
)

CUDA = Toolchain(
    name="cuda",
    line_info="Rebuild with nvcc's `-lineinfo`, and not with `-G`.",
)

# These name nothing of any one language.
PLAIN = {
    Edit.ACCESS_ORDER: "Make neighbouring threads touch neighbouring addresses: run the threads "
    "along the contiguous index, and split records into arrays.",
    Edit.ACCESS_WIDTH: "Give each thread 16 adjacent, aligned bytes, so that they move at once.",
    Edit.SHARED_LAYOUT: "Change the layout or the shape of the tile, so that the threads of a warp "
    "reach different banks of shared memory.",
    Edit.FEWER_LIVE_VALUES: "Keep fewer values in each thread, and index its own arrays only with "
    "constants.",
    Edit.PLACEMENT: "Copy the data once to the GPU that runs the kernel.",
    Edit.REUSE: "Compute a tile of outputs together, so that each loaded value is used several "
    "times.",
    Edit.IN_REGISTERS: "Let each thread keep its part of the data in its own variables, and "
    "exchange values within the warp.",
    Edit.ONE_PASS: "Load each thread's elements once into its own variables, for all the passes.",
    Edit.LOAD_ONCE: "Let the block load many rounds' worth together into shared memory.",
    Edit.LARGER_TILE: "Give each block a larger tile of the outputs.",
    Edit.TENSOR_CORES_EXACTLY: "Write it as a matrix product, and call a library's.",
    Edit.COMPUTE_ONCE: "Compute these values once, into a table or before the loop.",
    Edit.LARGER_BLOCKS: "Use more threads in a block, or give each thread several items.",
    Edit.EVEN_ROWS: "Give each block an equal run of the items, whichever rows they are in, and "
    "then combine each row's." + REORDERS_SUMS,
    Edit.BLOCK_ORDER: "Order the blocks in square groups rather than along rows, or use larger "
    "tiles, so that concurrent blocks share their data in L2.",
    Edit.LOADS_IN_FLIGHT: "Give each thread several elements, and load them all before the first "
    "use.",
    Edit.STAGES: "Fetch the next tile while this one is used, with one more pipeline stage.",
    Edit.EPILOGUE: "Store the results with wide accesses, or overlap them with the next tile's "
    "maths: loop over tiles in each block, or let two blocks share an SM.",
    Edit.PRECISION: "Use single precision where accuracy allows, in constants too."
    + CHANGES_RESULTS,
    Edit.FUNCTIONS: "Multiply by a reciprocal that is worked out once, and use the fast forms of "
    "functions." + LOWERS_ACCURACY,
    Edit.INDEX_DIVISION: "Make the divisor a compile-time constant, or take the indices from a "
    "grid of more dimensions.",
    Edit.TENSOR_CORES: "If this is a matrix product or convolution, call a library's, on TF32, "
    "BF16 or FP16." + CHANGES_RESULTS,
    Edit.OVERHEAD: "Make sizes compile-time constants, give each thread several elements, and use "
    "32-bit indices where they fit.",
    Edit.CODE_SIZE: "Shrink the hot loop: unroll and inline less, or split the kernel by case.",
    Edit.SAME_PATH: "Give the 32 threads of a warp the same path and trip count: fit the blocks to "
    "the data, or sort the work by case." + REORDERS_SUMS,
    Edit.ATOMICS: "Add up within each block first, and issue one atomic for each address."
    + REORDERS_SUMS,
    Edit.REDUCTION: "Let each thread add several elements first, and combine them within each warp "
    "before the block." + REORDERS_SUMS,
    Edit.BARRIERS: "Spread the work before each barrier over all warps, or use smaller blocks.",
    Edit.BLOCK_SIZE: "Change the number of threads in a block.",
    Edit.RESOURCES: "Use smaller tiles, so that a block needs fewer registers or less shared "
    "memory.",
    Edit.MORE_BLOCKS: "Launch more blocks, with less work in each or more items in each launch.",
    Edit.BATCHING: "This launch is mostly fixed cost. Give it more work, or fuse it with a "
    "neighbour.",
    Edit.WHOLE_WAVES: "Choose a number of blocks that gives whole waves, or use many smaller ones.",
    Edit.EVEN_BLOCKS: "Even out the work of the blocks: split the long items, or start them first.",
    Edit.LESS_WORK: "What helps now is less work: a narrower type, more reuse of loaded data, or "
    "fusion with a neighbour.",
}


def plain_with(examples: dict[Edit, str]) -> dict[Edit, str]:
    return {edit: f"{words} {examples.get(edit, '')}".rstrip() for edit, words in PLAIN.items()}


UNKNOWN = Toolchain(
    name="unknown",
    words=PLAIN,
    line_info="Build with line info: nvcc's or NVRTC's `-lineinfo`, or in Triton "
    "`TRITON_DISABLE_LINE_INFO=0`.",
)

NUMBA = Toolchain(
    name="numba",
    line_info="Numba: declare the kernel with `@cuda.jit(lineinfo=True)`.",
    words=plain_with(
        {
            Edit.ACCESS_ORDER: "In a C-ordered array, the first value of `cuda.grid` should be the "
            "last index.",
            Edit.SHARED_LAYOUT: "Give each row of the `cuda.shared.array` one more element.",
            Edit.FEWER_LIVE_VALUES: "Look at each `cuda.local.array`, and at `max_registers`.",
            Edit.PLACEMENT: "Use `cuda.to_device` in place of `cuda.mapped_array`.",
            Edit.REUSE: "Keep the tile in a `cuda.shared.array`, and several sums in each thread.",
            Edit.PRECISION: "Numba takes a literal such as `0.5` as a double, so write "
            "`float32(0.5)`.",
            Edit.FUNCTIONS: "`@cuda.jit(fastmath=True)` does the latter.",
            Edit.INDEX_DIVISION: "Numba takes a global variable as a constant.",
            Edit.OVERHEAD: "Numba takes global variables as constants. Its integers have 64 bits, "
            "and it tests a signed index for being negative, which `uint32` avoids.",
            Edit.ATOMICS: "Use `cuda.shfl_down_sync` before `cuda.atomic.add`.",
            Edit.REDUCTION: "`cuda.shfl_down_sync` needs no `cuda.syncthreads`.",
            Edit.RESOURCES: "`max_registers` in `@cuda.jit` caps the registers.",
        }
    ),
)

JULIA = Toolchain(
    name="julia",
    line_info="CUDA.jl: run julia with `-g1`.",
    words=plain_with(
        {
            Edit.ACCESS_ORDER: "Julia's arrays are column-major, so `threadIdx().x` should be the "
            "first index.",
            Edit.SHARED_LAYOUT: "Give each column of the `CuStaticSharedArray` one more element.",
            Edit.PLACEMENT: "Keep it in a `CuArray` in device memory.",
            Edit.PRECISION: "Use `Float32`, and literals such as `0.5f0`.",
            Edit.FUNCTIONS: "`@fastmath` does the latter.",
            Edit.INDEX_DIVISION: "Pass it as a `Val`.",
            Edit.OVERHEAD: "Use `@inbounds`, `Int32` and `Val`.",
            Edit.ATOMICS: "Use `shfl_down_sync` before `CUDA.@atomic`.",
            Edit.REDUCTION: "`shfl_down_sync` needs no `sync_threads`.",
            Edit.BLOCK_SIZE: "That is `threads` in `@cuda`.",
            Edit.RESOURCES: "`maxregs` in `@cuda` caps the registers.",
        }
    ),
)
