"""Group kernels into what a person would change, such as both passes of batch norm."""

import re
from typing import NamedTuple

from ncu_mcp.program.libraries import is_library_kernel
from ncu_mcp.program.names import functor_of
from ncu_mcp.report.model import LaunchInfo


class Family(NamedTuple):
    name: str
    cure: str | None = None  # what a caller can change for all of its kernels at once
    is_library: bool = True


_FUSE = "Fuse {} with the operations around {}, as torch.compile does, to save passes over memory."
ELEMENTWISE = Family("elementwise kernels", _FUSE.format("them", "them"))
COLLECTIVES = Family(
    "collectives",
    "Their time includes waiting for other ranks, so balance the ranks, and overlap the "
    "communication with computing.",
)
_LIBRARY_FAMILIES = (
    (r"nccl|nvshmem", COLLECTIVES),
    (r"batch_?norm|\bbn_[fb]w", Family("batch norm", _FUSE.format("it", "it"))),
    (r"(?:layer|rms|group)_?norm|Moments|GammaBeta", Family("norms", _FUSE.format("them", "them"))),
    (r"sdpa|flash|fmha|attention", Family("attention")),
    (r"softmax", Family("softmax", _FUSE.format("it", "it"))),
    (
        r"nchwToNhwc|nhwcToNchw",
        Family("layout conversions", "Keep the tensors in the channels-last layout."),
    ),
    (r"fprop|[dw]grad|conv(?!ert)|winograd", Family("convolutions")),
    (r"gemm|gemv|nvjet|splitKreduce", Family("matrix products")),
    (r"multi_tensor_apply", Family("optimiser updates", "Use the optimiser's `fused=True`.")),
    (r"elementwise", ELEMENTWISE),
    (r"CatArray", Family("concatenations", "Write into a tensor that is allocated once.")),
    (r"reduce", Family("reductions", _FUSE.format("them", "them"))),
)
_DIRECTION = re.compile(r"(?i)_?(?:for|back)ward|_?[fb]wd")


def family_of(info: LaunchInfo) -> Family:
    """The user's own kernels go with those of the same name, forward or backward."""
    if is_library_kernel(info):
        # CUTLASS's kernels share one name, and say what they do in its first argument.
        name = info.signature.partition(",")[0] if info.kernel.startswith("Kernel") else info.kernel
        for pattern, family in _LIBRARY_FAMILIES:
            if re.search(pattern, name, re.IGNORECASE):
                return family
    own = functor_of(info.kernel, info.signature) or info.kernel
    return Family(_DIRECTION.sub("", own) or own, is_library=False)
