"""For a kernel with no line info: where it is defined, and how to rebuild it with lines."""

import re
from collections.abc import Iterator, Sequence

from ncu_mcp.diagnose.toolchains.base import Toolchain
from ncu_mcp.diagnose.toolchains.directives import OPENACC
from ncu_mcp.diagnose.toolchains.recognise import is_python
from ncu_mcp.diagnose.toolchains.threads import CUDA, UNKNOWN
from ncu_mcp.diagnose.toolchains.triton import TRITON
from ncu_mcp.report.model import LaunchInfo
from ncu_mcp.results.source import Definition
from ncu_mcp.source.checkout import Checkout, Language, decode, language_of
from ncu_mcp.source.structure.outline import one_line

_MOST_BYTES = 200_000_000
# Compilers that outline a loop name the kernel after the function that holds it.
_OUTLINED = re.compile(
    r"__omp_offloading_[0-9a-f]+_[0-9a-f]+_(.+)_l\d+|nvkernel_(.+?)_?_F\d+L\d+_?\d*_?"
    r"|(.+)_\d+_gpu(?:__red)?"
)
_MANGLED = re.compile(r"_ZL?(\d+)(\w+)")
_COMMENT = re.compile(r"//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
# A parameter list, which may hold one level of brackets, and then a body.
_SIGNATURE = r"\s*(?:<[^;{}()]{0,300}>\s*)?\((?>(?:[^(){};]|\([^(){};]*+\))*)\)[\w\s]{0,40}\{"


def find_definitions(checkout: Checkout, launch: LaunchInfo) -> list[Definition]:
    """Search by name, so overloads and copies are all listed."""
    name = _written_name(launch.kernel).encode()
    found = []
    budget = _MOST_BYTES
    for path in checkout.files():
        language = language_of(path.name)
        content = checkout.read(path) or b""
        if language == "fortran" or name in content:
            lines = decode(content)
            found += [
                Definition(checkout.relative(path), number, one_line(lines[number - 1]))
                for number in defining_lines("\n".join(lines), language, launch.kernel)
            ]
        if (budget := budget - len(content)) < 0:
            break
    return found


def rebuild_advice(
    toolchain: Toolchain, program: Sequence[str], definitions: Sequence[Definition]
) -> str:
    """Where the kernel is defined can say more about its build than the report does."""
    language = language_of(definitions[0].file) if definitions else None
    if language == "python" and not definitions[0].text.startswith("def "):
        return "CuPy or NVRTC: add `-lineinfo` to the kernel's options."
    if toolchain.name not in (CUDA.name, UNKNOWN.name):
        return toolchain.line_info
    if language in ("python", "fortran"):
        return (TRITON if language == "python" else OPENACC).line_info
    extension = ' In a PyTorch extension, pass `extra_cuda_cflags=["-lineinfo"]`.'
    return (CUDA if language else toolchain).line_info + extension * is_python(program)


def defining_lines(text: str, language: Language | None, kernel: str) -> Iterator[int]:
    name = _written_name(kernel)
    if not name.isidentifier():
        return
    is_outlined = _OUTLINED.fullmatch(kernel)
    if language == "fortran":
        # Its compilers put the module's name before the procedure's.
        words = name.split("_")
        names = "|".join(filter(None, ("_".join(words[i:]) for i in range(len(words)))))
        kind = r"(?!end)" if is_outlined else r"attributes\s*\(\s*global\s*\)"
        pattern = rf"(?im)^[ \t]*+{kind}[\w ]{{0,40}}?\bsubroutine\s+(?P<name>{names})\b"
    else:
        kind = "" if is_outlined else r"__global__[^;{}]{0,400}?"
        pattern = rf"{kind}\b(?P<name>{name})_*{_SIGNATURE}"
        if language == "python":
            pattern = rf"(?m)^[ \t]*+(?P<def>def[ \t]+{name})_*[ \t]*\(|{pattern}"
        else:
            text = without_comments(text)
    for match in re.finditer(pattern, text):
        yield text.count("\n", 0, match.start(match.lastgroup or 0)) + 1


def is_misfiled(text: str, language: Language | None, kernel: str) -> bool:
    """nvc++ can file an outlined loop under a header that has nothing to do with it."""
    is_outlined = language == "cuda" and _OUTLINED.fullmatch(kernel)
    name = _written_name(kernel)
    return bool(is_outlined) and not name.startswith("_Z") and name not in re.findall(r"\w+", text)


def without_comments(text: str) -> str:
    """C++ with the same line numbers."""
    return _COMMENT.sub(lambda comment: "\n" * comment[0].count("\n"), text)


def _written_name(kernel: str) -> str:
    """The name, as it stands in the source, of the function that is or holds the kernel."""
    outlined = _OUTLINED.fullmatch(kernel)
    name = next(filter(None, outlined.groups())) if outlined else kernel
    if mangled := _MANGLED.match(name):
        name = mangled[2][: int(mangled[1][:4])]
    return re.sub(r"[<(\[].*", "", name).rpartition("::")[2].rstrip("_")
