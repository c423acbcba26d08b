"""Advice for kernels that the user only calls: a closed library's, and those of `torch.compile`."""

import re
from collections.abc import Iterable

from msgspec.structs import replace

from ncu_mcp.diagnose.toolchains.base import CHANGES_RESULTS, Edit, Toolchain
from ncu_mcp.diagnose.toolchains.triton import TRITON
from ncu_mcp.safe_text.quoting import code

_ALIGN = "Pad any odd size or stride to a multiple of 16 bytes, and start on such a boundary."
_AT_THE_CALL = {
    Edit.ACCESS_ORDER: "An operand is read across its layout, as a transposed or sliced view is. "
    "Give the operands the same layout, make such a view contiguous once, and sort any indices.",
    Edit.ACCESS_WIDTH: f"{_ALIGN} If they all are, this operation has no variant with wider "
    "accesses, so fuse it with a neighbour.",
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
_HEADLINES = {
    Edit.ACCESS_ORDER: "Don't pass a transposed or strided operand",
    Edit.ACCESS_WIDTH: "Pad any odd sizes, or else fuse the call",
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

XLA = replace(
    LIBRARY,
    headlines=dict.fromkeys(Edit, "Only the compiler can change this") | _HEADLINES,
    otherwise="XLA wrote this code. Change the operations behind it, or write them as your own "
    "kernel, such as with Pallas.",
    line_info="XLA's kernels have no line info.",
    remark="XLA made this kernel, so change the model. `XLA_FLAGS=--xla_dump_to=FOLDER` writes out "
    "the operations that it fused.",
)


def _library(edits: Iterable[Edit], headline: str, words: str, *, goes: bool = False) -> Toolchain:
    edits = list(edits)
    return replace(
        LIBRARY,
        words={**LIBRARY.words, **dict.fromkeys(edits, words)},
        headlines={**LIBRARY.headlines, **dict.fromkeys(edits, headline)},
        swaps=frozenset(edits),
        goes=goes,
    )


_INSIDE = [edit for edit in Edit if edit not in _AT_THE_CALL or edit is Edit.LESS_WORK]
_ACCESSES = (Edit.ACCESS_ORDER, Edit.ACCESS_WIDTH)
_PRODUCT = _library(
    _ACCESSES,
    "Pad the matrices' sizes to multiples of 16 bytes",
    f"{_ALIGN} An odd one makes the library choose a kernel that loads single elements.",
)
# What the caller can do instead, for kernels that are known by their names.
_BY_NAME = {
    re.compile(r"nchwToNhwc|nhwcToNchw"): _library(
        Edit,
        "Use the channels-last layout",
        "This kernel only converts the layout around a convolution. It goes if the model and its "
        "inputs are channels-last (`memory_format=torch.channels_last`).",
        goes=True,
    ),
    re.compile(r"flash_(?:fwd|bwd)|fmha_cutlass"): _library(
        (*_INSIDE, *_ACCESSES),
        "Try another attention backend",
        "Try another attention backend, such as cuDNN's (`sdpa_kernel`) or FlashAttention 3. From "
        "Hopper on, those use faster tensor instructions.",
    ),
    re.compile(r"SpatialSoftMax"): _library(
        (*_INSIDE, *_ACCESSES, Edit.MORE_BLOCKS),
        "Take the softmax along the last dimension",
        "Along any other dimension, one thread walks each whole column. Lay the tensor out with "
        "that dimension last, or compile the call.",
    ),
}


def library(kernel: str, *, uses_tensor_cores: bool) -> Toolchain:
    named = (toolchain for name, toolchain in _BY_NAME.items() if name.search(kernel))
    return next(named, _PRODUCT if uses_tensor_cores else LIBRARY)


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
