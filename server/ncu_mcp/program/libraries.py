"""Tell a library's kernel by its signature, from which `ncu` usually drops the namespaces."""

import re

from ncu_mcp.report.model import LaunchInfo

_NAMESPACE = re.compile(
    r"\b(?:at|c10|native|cublas\w*|\w*cudnn\w*|cusparse|cusolver|cutensor\w*|cub|thrust|gemvx"
    r"|pytorch_flash|cutlass::reference)::|^_ZN\d+\w+?_cudnn\d"
)
# Users borrow the libraries' words, so only whole names count.
_NAME = re.compile(
    r"nvjet_\w+_\d+x\d+\w*|sm\d+_xmma_\w+|cudnn_(?:generated|infer|train)_\w+"
    r"|(?:maxwell|volta|turing|ampere)_\w*gemm\w*_\d+x\d+\w*_[ntc]{2}"
    r"|nccl(?:Dev)?Kernel\w*|fmha_cutlass[FB]_\w+"
    r"|gemv(?:2[NT]|NSP)_kernel(?:_val)?|gemmk1_kernel|gemmSN_[NT]{2}_kernel|splitKreduce_kernel"
    r"|(?:implicit|explicit|precomputed)_convolve(?:Nd)?_[sd]gemm|convolve_common_engine_\w+"
    r"|(?:regular|vector)_fft(?:_factor|_[rc]2[rc])?"
    r"|(?:vectorized|unrolled|index|_scatter_gather)_elementwise_kernel"
    r"|elementwise_kernel_with_index|distribution_elementwise_grid_stride_kernel"
    r"|softmax_warp_(?:for|back)ward|cunn_\w+|CatArrayBatchedCopy\w*|vectorized_gather_kernel"
    r"|vectorized_layer_norm_kernel|RowwiseMomentsCUDAKernel|multi_tensor_apply_kernel"
    r"|generate_seed_pseudo\w*|gen_sequenced|BlockForEach|TensorForEach"
    r"|Device(?:Reduce|Scan|RadixSort|Select|Segmented|Histogram|MergeSort)\w*Kernel"
)
# cuBLAS and cuDNN spell out a kernel's tile in its name, and declare no parameters.
_TILED = re.compile(r"(?:maxwell|volta|turing|ampere)_\w*(?:gemm|cudnn)\w*_\d+x\d+\w*")
_BUILT_FROM_CUTLASS = re.compile(r"\bcutlass(?:3x)?_(?:sm)?\d+_\w*(?:gemm|fprop|grad)")
# Types that only the libraries' own kernels are instantiated with.
_INNER_TYPE = re.compile(
    r"\b(?:cublasGemv\w+<|KernelCoeffs?<|TensorIterator(?:Base)? ?&|TensorInfo<"
    r"|cudnnKernelDataType_t|reduce_kernel<[^<>]*ReduceOp<)"
)


def is_library_kernel(info: LaunchInfo) -> bool:
    """Whether the user can change only the call."""
    signature = info.signature
    # Without its return type, template arguments and parameters.
    name = re.sub(r"<?unnamed>::|^void |^std::enable_if<.*?>::type ", "", signature)
    return bool(
        _NAMESPACE.search(re.split(r"[<(]", name)[0])
        or _NAME.fullmatch(info.kernel)
        or _TILED.fullmatch(signature)
        or _BUILT_FROM_CUTLASS.search(signature)
        or _INNER_TYPE.search(signature)
    )
