"""Each toolchain is recognised, and gets advice only on what its user can change."""

import re
from functools import cache

import pytest
from msgspec.structs import replace

from ncu_mcp import api
from ncu_mcp.diagnose.advice.next_steps import next_steps
from ncu_mcp.diagnose.assessment import assess
from ncu_mcp.diagnose.figures.occupancy import next_step
from ncu_mcp.diagnose.profile import Profile
from ncu_mcp.diagnose.toolchains import callers, cutlass, directives, threads
from ncu_mcp.diagnose.toolchains.base import Edit
from ncu_mcp.diagnose.toolchains.triton import TRITON
from ncu_mcp.report import metrics as m
from ncu_mcp.report.model import KernelCode
from ncu_mcp.report.readers.text.signatures import function_name
from tests.benchmarks.tensor_cases import LAUNCHES
from tests.diagnose.faults import FAULTS
from tests.support import launches, real, textbook

ONLY_IN_CUDA = re.compile(
    r"__\w+|#pragma|threadIdx\.|blockDim|float4|uint4|\[N\]|cp\.async|cuda[A-Z:]|-Xptxas|maxrregcount"
    r"|-prec-|sqrtf|0\.5f\b|swizzle its|[Pp]ad each "
    "row|setmaxnreg|`mma`|shuffles|warpgroups|-lineinfo"
)
INSIDE_A_KERNEL = re.compile(r"registers|shared memory|\bthreads?\b|\bwarps?\b|unroll|num_|tl\.")
NOT_CUDA = {
    "triton": ("softmax_kernel", "k.py"),
    "compiled": ("triton_poi_fused_add_mul_3", "c5x.py"),
    "library": ("ampere_sgemm_128x64_nn", None),
    "numba": ("cudapy::__main__::step[abi:v1]", "k.py"),
    "julia": ("step", "k.jl"),
    "openacc": ("main_12_gpu", None),
    "openmp": ("nvkernel_main_F1L12_2", None),
}


def made_by(subject, signature, file=None, program=()):
    info = replace(subject.launch.info, kernel=function_name(signature), signature=signature)
    code = replace(subject.code or KernelCode(), source_sizes={file: 1} if file else {})
    return Profile(replace(subject.launch, info=info), code, program=program)


@pytest.mark.parametrize(
    ("signature", "file", "program", "name"),
    [
        ("add(float *)", None, ("python3", "a.py"), "cuda"),
        ("add_kernel", "/src/add.py", (), "triton"),
        ("add_kernel", "/src/add.cu", ("python3", "a.py"), "cuda"),
        ("add_kernel", None, ("/venv/bin/python", "bench_triton.py"), "triton"),
        ("add_kernel", None, ("/venv/bin/python", "a.py"), "unknown"),
        ("add_kernel", None, ("./add",), "cuda"),
        ("add_kernel", None, (), "unknown"),
        ("triton_red_fused__softmax_12", None, (), "triton"),
        ("void cutlass::Kernel<cutlass::gemm::kernel::Gemm<int>>(Params)", None, (), "cutlass"),
        ("void cutlass::device_kernel<GemmUniversal<int>>(Params)", None, (), "cutlass"),
        ("void combine<cutlass::bfloat16_t>(Params)", None, (), "cuda"),
        ("kernel_cutlass_softmax_0", "/src/a.py", (), "cutlass"),
        (
            "void cutlass::Kernel2<cutlass_80_tensorop_s1688gemm_64x64_nn>(Params)",
            None,
            (),
            "library",
        ),
        ("sm90_xmma_gemm_bf16bf16_bf16f32_f32_tn_n", None, (), "library"),
        ("nvjet_tst_128x256_64x4_2x1_v_bz_TNT", None, (), "library"),
        ("void at::native::<unnamed>::cunn_SoftMaxForward<4>(float *)", None, (), "library"),
        ("void unnamed>::CatArrayBatchedCopy<int>(T1 *)", None, (), "library"),
        ("std::enable_if<!T7, void>::type internal::gemvx::kernel<int>(T13)", None, (), "library"),
        ("void cusparse::coomv_kernel<float>(float *)", None, (), "library"),
        ("void coomv_kernel<256, 8, float>(KernelCoeffs<T8>, T4)", None, (), "library"),
        ("void <unnamed>::softmax_warp_forward<float, 6>(T2 *)", None, (), "library"),
        ("void reduce_kernel<128, 4, ReduceOp<float, int>>(T3)", None, (), "library"),
        (
            "void elementwise_kernel<128, 2, void f<A>(TensorIteratorBase &)>(int)",
            None,
            (),
            "library",
        ),
        ("void DeviceScanKernel<Policy900, long>(T2)", None, (), "library"),
        ("void gemv2T_kernel_val<int, float>(T13)", None, (), "library"),
        ("ampere_fp16_s16816gemm_fp16_128x128_ldg8_f2f_nn", None, (), "library"),
        ("volta_sgemm_32x128_tn(Params)", None, (), "library"),
        ("void reduce_kernel<256>(float *)", None, (), "cuda"),
        ("gemv_kernel(float *)", None, (), "cuda"),
        ("ampere_hgemm_128x128(__half *)", None, (), "cuda"),
        ("vectorized_elementwise_add(float *)", None, (), "cuda"),
        ("cudnn_like_conv(float *)", None, (), "cuda"),
        ("julia_set(float *)", None, (), "cuda"),
        ("matmul_32_gpu(float *)", None, (), "cuda"),
        ("void mine<at::Half>(at::Half *)", None, (), "cuda"),
        ("step[v1,cw51cXTLSUwv1sDU](Array<float>)", None, (), "numba"),
        ("step(CuDeviceArray<Float32, 1, 1>)", None, (), "julia"),
        ("step", None, ("julia", "a.jl"), "julia"),
        ("solve_41_gpu", None, (), "openacc"),
        ("__omp_offloading_3f_a1b_main_l18", None, (), "openmp"),
    ],
)
def test_the_toolchain_is_recognised(signature, file, program, name):
    assert made_by(launches.profile(), signature, file, program).toolchain.name == name


def test_a_plain_name_with_code_but_no_line_info_is_not_triton():
    assert (
        made_by(textbook.triaged("scale_words"), "add", None, ("python",)).toolchain.name == "cuda"
    )


@cache
def at_each_grade(name):
    fault = FAULTS[name]
    return fault.counted(), fault.triaged(), Profile(fault.triaged().launch)


@pytest.mark.parametrize("maker", NOT_CUDA)
@pytest.mark.parametrize("name", FAULTS)
@pytest.mark.lengthy
def test_no_advice_names_what_only_cuda_can_change(name, maker):
    for original in at_each_grade(name):
        subject = made_by(original, *NOT_CUDA[maker])
        assessment = assess(subject)
        fixes = [finding.fix for finding in assessment.detected.values()]
        advice = " ".join((*fixes, *next_steps(subject, assessment)))
        assert not ONLY_IN_CUDA.search(advice)
        assert subject.toolchain.is_editable or not INSIDE_A_KERNEL.search(advice)
        assert subject.toolchain.name != "cuda"


@pytest.mark.parametrize(
    "toolchain",
    [TRITON, threads.NUMBA, threads.JULIA, threads.UNKNOWN, directives.OPENACC, directives.OPENMP,
     cutlass.CUTE_DSL, callers.LIBRARY, callers.compiled("poi", "add")],
    ids=lambda toolchain: toolchain.name,
)  # fmt: skip
def test_every_edit_has_words_outside_cuda(toolchain):
    for edit in Edit:
        words = toolchain.advice(edit, "the rule's own words")
        assert "the rule's own" not in words and not ONLY_IN_CUDA.search(words)


def test_a_compiled_kernel_names_its_operations():
    subject = made_by(launches.profile(), "triton_poi_fused_add_native_layer_norm_7")
    assert (
        "element-wise kernel from the operations `add_native_layer_norm`"
        in subject.toolchain.remark
    )


def test_triton_is_offered_only_powers_of_two():
    block = {m.REGISTERS: 56, m.SHARED_STATIC: 30_000, m.THEORETICAL_OCCUPANCY: None}
    launch = launches.launch(textbook.GPU | block)
    sizes = [next_step(launch, freedom).block.threads for freedom in ("any", "powers of two")]
    assert [size.bit_count() == 1 for size in sizes] == [False, True]


@pytest.mark.parametrize(
    ("name", "toolchain"),
    [
        ("reports/gh200-triton-silu.ncu-rep", "triton"),
        ("reports/rtx2060-cupy-hd-encode.ncu-rep", "unknown"),
        ("reports/a100-cutlass-gemm.ncu-rep", "cutlass"),
        ("reports/a40-fp64-stencil-1-openmp.ncu-rep", "openmp"),
        ("reports/h100-sgemm-1-tiled.ncu-rep", "cuda"),
        ("exports/gui-csv-h800-cutedsl-softmax.csv", "cutlass"),
    ],
)
def test_real_reports(session, name, toolchain):
    assert (
        api.diagnose(
            session, real.report(name), launch=LAUNCHES.get(name.removesuffix(".ncu-rep"))
        ).toolchain
        == toolchain
    )


@pytest.mark.parametrize("name", FAULTS)
def test_a_library_kernels_changes_are_named_at_the_call(name):
    subject = made_by(FAULTS[name].counted(), "void at::native::elementwise_kernel<128>(int)")
    in_the_kernel = {edit.value for edit in Edit} - {Edit.PLACEMENT.value}
    assert subject.toolchain.name == "library"
    assert not in_the_kernel & {finding.change for finding in assess(subject).findings}
