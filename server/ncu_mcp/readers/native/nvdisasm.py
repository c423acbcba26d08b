"""SASS from NVIDIA's disassembler."""

import importlib.util
import re
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path

from ncu_mcp.readers.native.cubin import Cubin

_TIMEOUT_S = 20
_SECTION = re.compile(r"\s*\.section\s+\.text\.([^,]+),")
_INSTRUCTION = re.compile(r"\s*/\*([0-9a-f]{4,})\*/\s+(.*?)\s*;")
_LABEL = re.compile(r"(\S+):")
_TARGET = re.compile(r"`\(([^)]+)\)")


def disassemble(cubin: Cubin, addresses: Mapping[str, int]) -> dict[int, str]:
    """The SASS by address of the functions in `addresses`. Empty if nvdisasm can't give it."""
    functions = [cubin.functions[name] for name in addresses]
    executable = find_nvdisasm()
    # It refuses an image that was already loaded.
    if not executable or not functions or any(function.address for function in functions):
        return {}
    symbols = ",".join(str(function.symbol) for function in functions)
    with tempfile.TemporaryDirectory(prefix="ncu-mcp-") as folder:
        path = Path(folder, "module.cubin")
        path.write_bytes(cubin.image)
        try:
            listing = subprocess.run(
                [executable, "--print-code", "--no-dataflow", "-fun", symbols, path],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=_TIMEOUT_S,
                check=True,
            ).stdout
        except (OSError, subprocess.SubprocessError):
            return {}
    return _parse(listing, addresses)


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
    return {
        pc: _TARGET.sub(lambda label: labels.get(label[1], label[1]), text)
        for pc, text in found.items()
    }
