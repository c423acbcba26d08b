"""For a kernel with no line info: where it is defined, and how to rebuild it with lines."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from ncu_mcp.model import LaunchInfo
from ncu_mcp.source.checkout import Checkout, Language, language_of
from ncu_mcp.source.files import decode
from ncu_mcp.source.structure.outline import one_line

_MOST_BYTES = 200_000_000
# Compilers that outline a loop name the kernel after the function that holds it.
_OUTLINED = re.compile(
    r"__omp_offloading_[0-9a-f]+_[0-9a-f]+_(.+)_l\d+|nvkernel_(.+?)_?_F\d+L\d+_?\d*_?|(.+)_\d+_gpu(?:__red)?"
)
_MANGLED = re.compile(r"_ZL?(\d+)(\w+)")
_COMMENT = re.compile(r"//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
# A parameter list, which may hold one level of brackets, and then a body.
_SIGNATURE = r"\s*(?:<[^;{}()]{0,300}>\s*)?\((?:[^(){};]|\([^(){};]*+\))*+\)[\w\s]{0,40}\{"


@dataclass(frozen=True, slots=True)
class Definition:
    file: str
    line: int
    text: str


def find_definitions(checkout: Checkout, launch: LaunchInfo) -> list[Definition]:
    """Search by name, so overloads and copies are all listed."""
    name, is_outlined = _written_name(launch.kernel)
    if not name.isidentifier():
        return []
    found = []
    budget = _MOST_BYTES
    # Fortran ignores case, and its compilers put the module's name before the procedure's.
    endings = [name[i + 1 :] for i, letter in enumerate(name) if letter == "_" and name[i + 1 :]]
    for path in checkout.files():
        language = language_of(path.name)
        content = checkout.read(path) or b""
        if language == "fortran" or name.encode() in content:
            lines = decode(content)
            names = [name, *endings] if language == "fortran" else [name]
            for number in _defining_lines("\n".join(lines), language, names, is_outlined):
                found.append(
                    Definition(checkout.relative(path), number, one_line(lines[number - 1]))
                )
        if (budget := budget - len(content)) < 0:
            break
    return found


def rebuild_advice(
    launch: LaunchInfo, program: Sequence[str], definitions: Sequence[Definition]
) -> str:
    """Name the flag of the toolchain that the kernel's name, file or program points to."""
    symbol = launch.mangled or launch.signature
    language = language_of(definitions[0].file) if definitions else None
    words = [PurePosixPath(word.replace("\\", "/")).name for word in program]
    if symbol.startswith("__omp_offloading_"):
        return "Rebuild with clang's `-gline-tables-only`."
    if language == "fortran" or _OUTLINED.fullmatch(launch.kernel):
        return "Rebuild with `-gpu=lineinfo` (nvfortran, nvc, nvc++)."
    if "cudapy" in symbol or re.search(r"B\d+v\d+B\d+cw|\[abi:v\d+", symbol + launch.signature):
        return "Numba: declare the kernel with `@cuda.jit(lineinfo=True)`."
    triton = "Triton: set `TRITON_DISABLE_LINE_INFO=0` and clear its cache."
    if symbol.startswith("triton_"):
        return triton
    if language == "python":
        is_embedded = not definitions[0].text.startswith("def ")
        return "CuPy or NVRTC: add `-lineinfo` to the kernel's options." if is_embedded else triton
    if any(word.startswith("julia") for word in words[:1]):
        return "CUDA.jl: run julia with `-g1`."
    nvcc = "Rebuild with nvcc's `-lineinfo`, not `-G`, which turns optimisation off"
    if any(word.endswith(".py") or word.startswith("python") for word in words):
        extension = f'{nvcc} (a PyTorch extension: `extra_cuda_cflags=["-lineinfo"]`).'
        return extension if language or symbol.startswith("_Z") else f"{triton} {extension}"
    return f"{nvcc} (CMake: `-DCMAKE_CUDA_FLAGS=-lineinfo`)."


def _written_name(kernel: str) -> tuple[str, bool]:
    """The function's name as it stands in the source, and whether the kernel is a loop in it."""
    outlined = _OUTLINED.fullmatch(kernel)
    name = next(filter(None, outlined.groups())) if outlined else kernel
    if mangled := _MANGLED.match(name):
        name = mangled[2][: int(mangled[1][:4])]
    return re.sub(r"[<(\[].*", "", name).rpartition("::")[2].rstrip("_"), bool(outlined)


def _defining_lines(
    text: str, language: Language | None, names: list[str], is_outlined: bool
) -> Iterator[int]:
    name = "(?:" + "|".join(map(re.escape, names)) + ")_*"
    if language == "fortran":
        kind = "" if is_outlined else r"attributes\s*\(\s*global\s*\)[\w ]*?"
        pattern = rf"(?im)^[ \t]*{kind}(?!end)[\w ]*?\bsubroutine\s+(?P<name>{name})\b"
    else:
        kind = r"\b" if is_outlined else r"__global__[^;{}]{0,400}?\b"
        pattern = rf"{kind}(?P<name>{name}){_SIGNATURE}"
        if language == "python":
            pattern = rf"(?m)^[ \t]*(?P<def>def[ \t]+{name})[ \t]*\(|{pattern}"
        else:
            text = _COMMENT.sub(lambda comment: "\n" * comment[0].count("\n"), text)
    for match in re.finditer(pattern, text):
        yield text.count("\n", 0, match.start(match.lastgroup or 0)) + 1
