"""Advice for kernels that the user only calls: a closed library's, and those of `torch.compile`."""

from dataclasses import replace

from ncu_mcp.diagnose.toolchains.base import CHANGES_RESULTS, Edit, Toolchain
from ncu_mcp.diagnose.toolchains.triton import TRITON
from ncu_mcp.safe_text.quoting import code

_ALIGN = (
    "Pass contiguous tensors that start on 16-byte boundaries, and pad their sizes and strides to "
    "multiples of 16 bytes."
)
_AT_THE_CALL = {
    Edit.ACCESS_ORDER: f"{_ALIGN} Lay them out so that the operation runs along the contiguous "
    "dimension, and sort any indices.",
    Edit.ACCESS_WIDTH: f"{_ALIGN} That allows a variant with wide accesses.",
    Edit.STAGES: f"{_ALIGN} That allows the variants with asynchronous copies.",
    Edit.PLACEMENT: "Move the data to the GPU that runs the call beforehand, in place of passing "
    "host memory or another GPU's.",
    Edit.PRECISION: "Call it on single-precision data, where accuracy allows." + CHANGES_RESULTS,
    Edit.TENSOR_CORES: "If this is a matrix product or convolution, pass BF16 or FP16, or allow "
    'TF32 (in PyTorch, `torch.set_float32_matmul_precision("high")`).' + CHANGES_RESULTS,
    Edit.MORE_BLOCKS: "The problem is too small for this GPU. Batch several into one call, or run "
    "independent calls on separate streams.",
    Edit.BATCHING: "This launch is mostly fixed cost. Batch several calls into one, fuse it with a "
    "neighbour, or replay them in a CUDA graph.",
    Edit.WHOLE_WAVES: "Choose a batch or problem size that gives whole waves of blocks, or batch "
    "several calls.",
    Edit.EVEN_BLOCKS: "Batch items of similar length together, or sort them with the longest "
    "first.",
    Edit.LESS_WORK: "What helps now is less work: a narrower type, larger batches, or fusion with "
    "its neighbours.",
}
_HEADLINES = dict.fromkeys(
    (Edit.ACCESS_ORDER, Edit.ACCESS_WIDTH, Edit.STAGES), "Pass aligned, contiguous tensors"
) | {
    Edit.PLACEMENT: Edit.PLACEMENT.value,
    Edit.PRECISION: "If the results allow it, call it in single precision",
    Edit.TENSOR_CORES: "If a lower precision will do, pass a type that the tensor cores take",
    Edit.MORE_BLOCKS: "Give each call more work",
    Edit.BATCHING: "Give each call more work",
    Edit.WHOLE_WAVES: "Choose a size that gives whole waves of blocks",
    Edit.EVEN_BLOCKS: "Batch items of similar length together",
}

LIBRARY = Toolchain(
    name="library",
    words=_AT_THE_CALL,
    headlines=dict.fromkeys(Edit, "Only the library can change this") | _HEADLINES,
    otherwise="Only the library can change this. Other shapes, types or layouts, or a newer "
    "version, may make it choose another kernel.",
    line_info="A library's kernels have no line info.",
    remark="This is a library kernel, so change the call: its shapes, alignment, types, "
    "batching, or fusion with its neighbours.",
    is_editable=False,
)

_STATIC = "Compile with `dynamic=False`, so that sizes and strides are constants."
_TUNE = 'Let the compiler search for better block sizes, with `mode="max-autotune"`.'
_KINDS = {"poi": "element-wise kernel", "tem": "kernel", "for": "kernel", "spl": "scan"}
_COMPILED = replace(
    TRITON,
    words=_AT_THE_CALL
    | dict.fromkeys((Edit.INDEX_DIVISION, Edit.OVERHEAD), _STATIC)
    | dict.fromkeys(
        (Edit.BLOCK_SIZE, Edit.RESOURCES, Edit.FEWER_LIVE_VALUES, Edit.LOADS_IN_FLIGHT), _TUNE
    )
    | {
        Edit.BATCHING: 'This launch is mostly fixed cost. Use larger batches, or `mode="reduce-'
        'overhead"`, which replays the kernels in a CUDA graph.'
    },
    headlines=dict.fromkeys(Edit, "Let the compiler tune the kernel")
    | dict.fromkeys((Edit.INDEX_DIVISION, Edit.OVERHEAD), "Compile for fixed shapes")
    | _HEADLINES,
    otherwise=f"The compiler wrote this code. {_TUNE} Or write these operations as your own "
    "kernel.",
    is_editable=False,
)


def compiled(kind: str | None, operations: str | None) -> Toolchain:
    """`kind` and `operations` are the parts of a name such as `triton_poi_fused_add_mul_0`."""
    remark = (
        f"`torch.compile` made this {_KINDS.get(kind or '', 'reduction')} from the operations "
        f"{code(operations, 120)}, so change those in the model."
        if operations
        else "`torch.compile` made this kernel, so change the model. Its kernels can share this "
        "name: set `TORCHINDUCTOR_UNIQUE_KERNEL_NAMES=1` to name them after their operations."
    )
    remark += " `TORCH_LOGS=output_code` prints the code with the operations behind it."
    return replace(_COMPILED, remark=remark)
