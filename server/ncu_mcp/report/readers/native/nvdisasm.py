"""SASS from NVIDIA's disassembler."""

import importlib.util
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from ncu_mcp.report.model import INSTRUCTION_BYTES
from ncu_mcp.report.readers.native.cubin import VOLTA, Cubin

_TIMEOUT_S = 20
_TURING = 75
_SECTION = re.compile(r"\s*\.section\s+\.text\.([^,]+),")
_INSTRUCTION = re.compile(r"\s*/\*([0-9a-f]{4,})\*/\s+(.*?)\s*;")
_RELATIVE_JUMP = re.compile(r"(\b(?:BRA|BSSY|CALL\.REL)\b.* )(0x[0-9a-f]+)$")
_OPEN_CALL = re.compile(r"(\bCALL\.ABS\S* )0x0$")
_LABEL = re.compile(r"(\S+):")
_TARGET = re.compile(r"`\(([^)]+)\)")


def disassemble(cubin: Cubin, addresses: Mapping[str, int]) -> dict[int, str]:
    """The SASS by address of the functions in `addresses`. Empty if nvdisasm can't give it."""
    return place(list_functions(cubin, list(addresses)), cubin, addresses)


def list_functions(cubin: Cubin, names: Sequence[str]) -> str:
    """The slow part, which needs no addresses."""
    functions = [cubin.functions[name] for name in names]
    if not functions or cubin.architecture < VOLTA:
        return ""
    if _needs_bare_code(cubin, names):
        # Turing encodes Volta's instructions in the same way, so its decoder reads them.
        joined = b"".join(function.code for function in functions)
        return _run(joined, "--binary", f"SM{max(cubin.architecture, _TURING)}")
    symbols = ",".join(str(function.symbol) for function in functions)
    return _run(cubin.image, "--print-code", "-fun", symbols)


def place(listing: str, cubin: Cubin, addresses: Mapping[str, int]) -> dict[int, str]:
    """A listing of these functions, by address."""
    if not _needs_bare_code(cubin, addresses):
        return _parse(listing, addresses)
    pcs = (
        address + offset
        for name, address in addresses.items()
        for offset in range(0, len(cubin.functions[name].code), INSTRUCTION_BYTES)
    )
    moved = {n * INSTRUCTION_BYTES: pc for n, pc in enumerate(pcs)}

    def absolute(jump: re.Match[str]) -> str:
        return jump[1] + hex(moved.get(int(jump[2], 16), 0))

    texts = {
        moved[int(offset, 16)]: _RELATIVE_JUMP.sub(absolute, " ".join(text.split()))
        for offset, text in _INSTRUCTION.findall(listing)
    }
    # Bare code has no relocations, so its calls to other functions have no targets yet.
    for name, address in addresses.items():
        for offset, callee in cubin.callees(name).items():
            if callee in addresses and (text := texts.get(address + offset)):
                texts[address + offset] = _OPEN_CALL.sub(rf"\g<1>{addresses[callee]:#x}", text)
    return texts


def _needs_bare_code(cubin: Cubin, names: Iterable[str]) -> bool:
    """nvdisasm refuses a Volta cubin, and an image that was already loaded, but not their code."""
    return cubin.architecture < _TURING or any(cubin.functions[name].address for name in names)


def _run(image: bytes, *options: str) -> str:
    executable = find_nvdisasm()
    if not executable:
        return ""
    with tempfile.TemporaryDirectory(prefix="ncu-mcp-") as folder:
        path = Path(folder, "module.cubin")
        path.write_bytes(image)
        try:
            return subprocess.run(
                [executable, "--no-dataflow", *options, path],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=_TIMEOUT_S,
                check=True,
            ).stdout
        except (OSError, subprocess.SubprocessError):
            return ""


def find_nvdisasm() -> str | None:
    """The wheel's copy, which is in the `nvidia` namespace package, or else a toolkit's."""
    package = importlib.util.find_spec("nvidia")
    roots = package.submodule_search_locations if package else None
    candidates = [path for root in roots or () for path in Path(root).glob("cu*/bin/**/nvdisasm*")]
    return str(max(candidates)) if candidates else shutil.which("nvdisasm")


def _parse(listing: str, addresses: Mapping[str, int]) -> dict[int, str]:
    found = {}
    labels = {name: hex(address) for name, address in addresses.items()}
    waiting: list[str] = []  # labels of the next instruction
    base = None
    for line in listing.split("\n"):
        if base is not None and (match := _INSTRUCTION.match(line)):
            pc = base + int(match[1], 16)
            found[pc] = " ".join(match[2].split())
            labels.update(dict.fromkeys(waiting, hex(pc)))
            waiting = []
        elif match := _SECTION.match(line):
            base, waiting = addresses.get(match[1]), []
        elif match := _LABEL.fullmatch(line):
            waiting.append(match[1])
    # Targets become addresses, as `ncu` writes them.
    return found | {
        pc: _TARGET.sub(lambda label: labels.get(label[1], label[1]), text)
        for pc, text in found.items()
        if "`" in text
    }
