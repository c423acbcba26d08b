"""SASS and inlining chains from NVIDIA's disassembler."""

import importlib.util
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from ncu_mcp.model import Frame, Instruction
from ncu_mcp.readers.native.cubin import Cubin

_TIMEOUT_S = 60
_SECTION = re.compile(r"\s*\.section\s+\.text\.([^,]+),")
_POSITION = re.compile(r'\s*//## File "(.*?)", line (\d+)( inlined at)?')
_INSTRUCTION = re.compile(r"\s*/\*([0-9a-f]{4,})\*/\s+(.*?)\s*;")
_LABEL = re.compile(r"(\S+):")
_TARGET = re.compile(r"`\(([^)]+)\)")


class DisassemblyError(Exception):
    """Its message completes "The inlining chain is unknown because ..."."""


def disassemble(cubin: Cubin, addresses: Mapping[str, int]) -> list[Instruction]:
    """The instructions of the functions named in `addresses`, placed at those addresses."""
    symbols = ",".join(str(cubin.functions[name].symbol) for name in addresses)
    options = ["--print-code", "--print-line-info-inline", "--no-dataflow", "-fun", symbols]
    with tempfile.TemporaryDirectory(prefix="ncu-mcp-") as folder:
        path = Path(folder, "module.cubin")
        path.write_bytes(cubin.image)
        try:
            listing = subprocess.run(
                [_executable(), *options, path],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=_TIMEOUT_S,
                check=True,
            ).stdout
        except (OSError, subprocess.SubprocessError) as error:
            raise DisassemblyError("nvdisasm can't disassemble this cubin") from error
    return list(_parse(listing, cubin, addresses))


def _executable() -> str:
    """The wheel's copy, which is in the `nvidia` namespace package, or else a toolkit's."""
    package = importlib.util.find_spec("nvidia")
    roots = package.submodule_search_locations if package else None
    candidates = [path for root in roots or () for path in Path(root).glob("cu*/bin/**/nvdisasm*")]
    if found := max(candidates, default=None) or shutil.which("nvdisasm"):
        return str(found)
    raise DisassemblyError("nvdisasm is not installed (pip install nvidia-cuda-nvdisasm)")


def _parse(listing: str, cubin: Cubin, addresses: Mapping[str, int]) -> Iterator[Instruction]:
    found: list[tuple[str, int, str, tuple[Frame, ...]]] = []
    labels = {name: hex(address) for name, address in addresses.items()}
    waiting: list[str] = []  # labels of the next instruction
    function, chain_continues = "", False
    frames: tuple[Frame, ...] = ()
    for line in listing.split("\n"):
        if function in addresses and (match := _INSTRUCTION.match(line)):
            offset = int(match[1], 16)
            found.append((function, offset, match[2], frames))
            labels.update(dict.fromkeys(waiting, hex(addresses[function] + offset)))
            waiting, chain_continues = [], False
        elif match := _POSITION.match(line):
            frames = (*(frames if chain_continues else ()), Frame(match[1], int(match[2])))
            chain_continues = bool(match[3])
        elif match := _SECTION.match(line):
            function, frames, waiting = match[1], (), []
        elif match := _LABEL.fullmatch(line):
            waiting.append(match[1])
    for function, offset, text, frames in found:
        # Targets become addresses, as `ncu` writes them.
        sass = " ".join(_TARGET.sub(lambda label: labels.get(label[1], label[1]), text).split())
        holds, awaits = cubin.functions[function].scoreboards(offset)
        yield Instruction(addresses[function] + offset, {}, sass, frames, holds, awaits)
