"""What a kernel does, where its own name is only that of a framework's wrapper."""

import re

_WRAPPER = re.compile(
    r"(?:\w+_)?elementwise_(?:grid_stride_)?kernel\w*|reduce_kernel|multi_tensor_apply_kernel"
    r"|cuda_parallel_launch_\w+|forall\w*_kernel|CudaKernelLauncher\w*|launch_global\w*"
    r"|Kernel2?|(?:device_|static_|for_each_|transform_)?kernel|_kernel_agent"
)
# A name that isn't a namespace, unless what follows it is a lambda or an operator within it.
_NAME = re.compile(r"\b([A-Za-z_]\w{2,})\b(?!::(?![\[{]|operator))")
_PLUMBING = re.compile(
    r"int|long|short|char|bool|float|double|void|const|(?:un)?signed|lambda|instance|operator|T\d+"
    r"|true|false|unnamed|anonymous|namespace|[Aa]rray|tuple|B?Float16|Half|__\w+|\w+_t|gpu_\w+"
    r"|Parallel(?:For|Reduce|Scan)\w*|Combined\w+|\w*(?i:Wrapper|Adapter|Policy|Iterator)\w*"
    r"|[AB]?(?:Un|Bin)aryFunctor|ReduceOp|TensorListMetadata|OffsetCalculator|Cuda|View"
    r"|distribution_nullary_kernel|for_each_f|\w*_transform_f\w*|policy\w*"
)


def functor_of(kernel: str, signature: str) -> str | None:
    """The first name among a wrapper's template arguments that isn't the framework's plumbing."""
    if not _WRAPPER.fullmatch(kernel):
        return None
    arguments = signature.partition(f"{kernel}<")[2]
    arguments = arguments.rpartition(">(")[0] or arguments  # without the parameters
    names = (name for name in _NAME.findall(arguments) if not _PLUMBING.fullmatch(name))
    return next(names, None)
