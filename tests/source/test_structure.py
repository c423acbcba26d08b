import pytest

from ncu_mcp.diagnose.profile import Profile
from ncu_mcp.report.model import Launch, LaunchInfo
from ncu_mcp.source.checkout import Checkout
from ncu_mcp.source.definition import find_definitions, is_misfiled, rebuild_advice
from ncu_mcp.source.structure.outline import Focus
from ncu_mcp.source.structure.parsers import parse

CUDA = """\
// __global__ void gemm(int old) {}
template <typename T> __global__ void gemm(const T* a, const T* b, T* c, int n);
template <typename T>
__global__ void __launch_bounds__(256) gemm(const T* a, const T* b, T* c, int n) {
    __shared__ float tile[32][32];
    float* row_of_tile = &tile[threadIdx.y][0];
    const T* stages[2] = {a, b};
    int row = threadIdx.y;
    row = blockIdx.y * 32 + row;
    T sum = 0;
    for (int k = 0; k < n; ++k) {
        sum += a[row * n + k] * b[k * n] * 0.5 + 1.0f;
        row_of_tile[k] =
            stages[k & 1][row];
    }
    c[row] = sum + a[0];
}
void run() { gemm<float><<<1, 1>>>(0, 0, 0, 0); }
"""
TRITON = """\
import triton.language as tl

@triton.jit
def gather(source, out, stride, BLOCK: tl.constexpr):
    offsets = tl.arange(0, BLOCK)
    for step in range(4):
        rows = offsets[:, None] * stride
        tl.store(out + offsets, tl.load(source + rows + step))
"""
FORTRAN = """\
module solver
contains
  attributes(global) subroutine Saxpy(x, y, n)
    do j = 1, 4
    end do
    rows: do i = 1, n  ! do not unroll
      y(i) = x(i)
    end do rows
  end subroutine Saxpy
end module
"""


def outline(line, subject, is_store=False, name="k.cu", text=CUDA):
    return parse(name, text).outline(line, Focus(subject, is_store))


def lines(excerpts):
    return [excerpt.line for excerpt in excerpts]


def test_every_load_that_could_be_the_one_is_listed():
    found = outline(12, "global")
    assert (found.function.text, lines(found.loops)) == ("gemm", [11])
    assert found.expressions == ("a[row * n + k]", "b[k * n]")
    assert lines(found.index) == [8, 9]
    assert [d.text for d in found.declarations] == ["const T* a", "const T* b"]


def test_a_store_is_told_from_a_load():
    assert outline(16, "global", is_store=True).expressions == ("c[row]",)
    assert outline(16, "global").expressions == ("a[0]",)


def test_a_pointer_leads_to_its_shared_array_from_any_line_of_the_statement():
    found = outline(14, "shared", is_store=True)
    assert (found.expressions, lines(found.declarations)) == (("row_of_tile[k]",), [5])
    assert found.statement.line == 13


def test_the_load_of_a_copy_is_found_from_the_line_of_its_store():
    text = "void f(int4* to, int4* from, int i) {\n int4 v = from[2 * i];\n to[i] = v;\n}"
    found = outline(3, "global", text=text)
    assert (found.expressions, found.statement.line) == (("from[2 * i]",), 2)


def test_the_outputs_of_inline_assembly_are_not_loads():
    text = 'void f(Tile& b, int at) { asm("ld.shared.b32 %0, [%1];" : "=r"(b.r[0]) : "r"(at)); }'
    assert outline(1, "shared", text=text).expressions == ()


def test_a_local_array_and_a_double():
    assert lines(outline(14, "local").declarations) == [7]
    assert outline(12, "double").expressions == ("0.5",)


@pytest.mark.parametrize(("name", "text"), [("k.cu", "}{ ][ #if\n*"), ("k.py", "def (:\n")])
def test_broken_code_has_an_empty_outline(name, text):
    assert outline(1, "global", name=name, text=text).function is None


def test_triton():
    found = outline(8, "global", name="k.py", text=TRITON)
    assert (found.function.text, lines(found.loops)) == ("gather", [6])
    assert (found.expressions, lines(found.index)) == (("source + rows + step",), [5, 7])
    assert outline(8, "global", True, "k.py", TRITON).expressions == ("out + offsets",)


def test_fortran():
    found = outline(7, "global", name="k.CUF", text=FORTRAN)
    assert (found.function.text, lines(found.loops)) == ("Saxpy", [6])


@pytest.mark.parametrize(
    ("kernel", "mangled", "place", "flag"),
    [
        ("gemm", "_Z4gemmIfEvv", ("k.cu", 4), "nvcc's `-lineinfo`"),
        ("gather", None, ("k.py", 4), "TRITON_DISABLE_LINE_INFO=0"),
        ("gather", "_ZN6cudapy8__main__6gatherE", ("k.py", 4), "lineinfo=True"),
        ("solver_saxpy_", None, ("k.cuf", 3), "-gpu=lineinfo"),
        ("nvkernel__Z3runv_F1L18_2", None, ("k.cu", 18), "-gpu=lineinfo"),
        ("__omp_offloading_3f_a1b__Z3runv_l18", None, ("k.cu", 18), "-gline-tables-only"),
        ("raw", None, ("raw.py", 2), "NVRTC"),
    ],
)
def test_a_kernel_is_found_by_name_with_its_toolchains_flag(tmp_path, kernel, mangled, place, flag):
    raw = 'code = """\nextern "C" __global__ void raw(float* x) {}\n"""'
    for name, text in {"k.cu": CUDA, "k.py": TRITON, "k.cuf": FORTRAN, "raw.py": raw}.items():
        (tmp_path / name).write_text(text)
    launch = LaunchInfo(index=0, kernel=kernel, signature=kernel, mangled=mangled)
    found = find_definitions(Checkout(tmp_path), launch)
    assert [(definition.file, definition.line) for definition in found] == [place]
    assert flag in rebuild_advice(Profile(Launch(launch, {})).toolchain, (), found)


def test_an_outlined_loop_filed_under_an_unrelated_header():
    assert is_misfiled("void init_run() {}", "cuda", "nvkernel__Z3runv_F1L18_2")
    assert not is_misfiled(CUDA, "cuda", "nvkernel__Z3runv_F1L18_2")
