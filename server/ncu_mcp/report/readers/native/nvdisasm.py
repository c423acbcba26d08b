"""SASS from NVIDIA's disassembler."""

import importlib.util
import os
import re
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path

from ncu_mcp.report.model import INSTRUCTION_BYTES
from ncu_mcp.report.readers.native.cubin import VOLTA, Cubin

_TIMEOUT_S = 20
_TURING = 75
_HUGE_PAGES = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}  # which save a tenth of its start
_SECTION = re.compile(r"\.section\s+\.text\.([^,]+),")
_INSTRUCTION = re.compile(r"/\*([0-9a-f]{4,})\*/ +([^;\n]*);")
_JUMPS = r"BRA|BSSY|LEPC|(?:CALL|RET)\.REL|WARPSYNC\.COLLECTIVE"
_RELATIVE_JUMP = re.compile(rf"(\b(?:{_JUMPS})\b.* )(0x[0-9a-f]+)$")
_OPEN_CALL = re.compile(r"(\bCALL\.ABS\S* )0x0$")
_LABEL = re.compile(r"^(\S+):$", re.MULTILINE)
_LABELS = re.compile(
    r"\n(\S+:\n(?:(?! +/\*).*\n)*+) +/\*([0-9a-f]+)"
)  # and the offset that they name
_TARGET = re.compile(r"`\(([^)]+)\)")


class Disassembly:
    """Runs in the background, since it needs no addresses yet. `close` ends it."""

    def __init__(self, cubin: Cubin, names: Sequence[str]) -> None:
        self._cubin, self._is_bare = cubin, _needs_bare_code(cubin, names)
        functions = [cubin.functions[name] for name in names]
        if not functions or cubin.architecture < VOLTA:
            self._run = None
        elif self._is_bare:
            # Turing encodes Volta's instructions in the same way, so its decoder reads them.
            joined = b"".join(function.code for function in functions)
            self._run = Run(joined, "--binary", f"SM{max(cubin.architecture, _TURING)}")
        else:
            symbols = ",".join(str(function.symbol) for function in functions)
            self._run = Run(cubin.image, "--print-code", "-fun", symbols)

    def texts(self, addresses: Mapping[str, int]) -> dict[int, str]:
        """The SASS by address. Empty if nvdisasm can't give it."""
        listing = self._run.output() if self._run else ""
        if self._is_bare:
            return _parse_bare(listing, self._cubin, addresses)
        return _parse(listing, addresses)

    def close(self) -> None:
        if self._run:
            self._run.close()


class Run:
    """One process of nvdisasm. It writes to a file, so it never waits for a reader."""

    def __init__(self, image: bytes, *options: str) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._folder = tempfile.TemporaryDirectory(prefix="ncu-mcp-")
        path, self._listing = (Path(self._folder.name, name) for name in ("module.cubin", "sass"))
        if not (executable := find_nvdisasm()):
            return
        path.write_bytes(image)
        with suppress(OSError), self._listing.open("wb") as listing:
            self._process = subprocess.Popen(
                [executable, "--no-dataflow", *options, path],
                stdin=subprocess.DEVNULL,
                stdout=listing,
                stderr=subprocess.DEVNULL,
                env=_HUGE_PAGES | os.environ,
            )

    def output(self) -> str:
        if not self._process:
            return ""
        # Given a timeout, `wait` polls, and so wakes up to 50 ms late.
        watchdog = threading.Timer(_TIMEOUT_S, self._process.kill)
        watchdog.start()
        try:
            has_failed = self._process.wait()
        finally:
            watchdog.cancel()
        return "" if has_failed else self._listing.read_text("utf-8", "replace")

    def close(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()
        self._folder.cleanup()


def disassemble(cubin: Cubin, addresses: Mapping[str, int]) -> dict[int, str]:
    with closing(Disassembly(cubin, list(addresses))) as disassembly:
        return disassembly.texts(addresses)


def _parse_bare(listing: str, cubin: Cubin, addresses: Mapping[str, int]) -> dict[int, str]:
    pcs = (
        address + offset
        for name, address in addresses.items()
        for offset in range(0, len(cubin.functions[name].code), INSTRUCTION_BYTES)
    )
    moved = {n * INSTRUCTION_BYTES: pc for n, pc in enumerate(pcs)}

    def absolute(jump: re.Match[str]) -> str:
        return jump[1] + hex(moved.get(int(jump[2], 16), 0))

    texts = {
        moved[offset]: _RELATIVE_JUMP.sub(absolute, text) for offset, text in _instructions(listing)
    }
    # Bare code has no relocations, so its calls to other functions have no targets yet.
    for name, address in addresses.items():
        for offset, callee in cubin.callees(name).items():
            if callee in addresses and (text := texts.get(address + offset)):
                texts[address + offset] = _OPEN_CALL.sub(rf"\g<1>{addresses[callee]:#x}", text)
    return texts


def _instructions(listing: str) -> list[tuple[int, str]]:
    return [(int(at, 16), " ".join(text.split())) for at, text in _INSTRUCTION.findall(listing)]


def _needs_bare_code(cubin: Cubin, names: Iterable[str]) -> bool:
    """nvdisasm refuses a Volta cubin, and an image that was already loaded, but not their code."""
    return cubin.architecture < _TURING or any(cubin.functions[name].address for name in names)


def find_nvdisasm() -> str | None:
    """The wheel's copy, which is in the `nvidia` namespace package, or else a toolkit's."""
    package = importlib.util.find_spec("nvidia")
    roots = package.submodule_search_locations if package else None
    candidates = [path for root in roots or () for path in Path(root).glob("cu*/bin/**/nvdisasm*")]
    return str(max(candidates)) if candidates else shutil.which("nvdisasm")


def _parse(listing: str, addresses: Mapping[str, int]) -> dict[int, str]:
    found: dict[int, str] = {}
    labels = {name: hex(address) for name, address in addresses.items()}
    _, *parts = _SECTION.split(listing)
    for name, section in zip(parts[::2], parts[1::2], strict=True):
        if (base := addresses.get(name)) is not None:
            found |= {base + offset: text for offset, text in _instructions(section)}
            for run, offset in _LABELS.findall(section):
                labels |= dict.fromkeys(_LABEL.findall(run), hex(base + int(offset, 16)))
    # Targets become addresses, as `ncu` writes them.
    return found | {
        pc: _TARGET.sub(lambda label: labels.get(label[1], label[1]), text)
        for pc, text in found.items()
        if "`" in text
    }
