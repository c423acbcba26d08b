"""A launch's instructions: their counters, SASS and source positions."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from ncu_mcp.report.model import INSTRUCTION_BYTES, Frame, Instruction, KernelCode
from ncu_mcp.report.readers.native import extract
from ncu_mcp.report.readers.native.cubin import VOLTA, Cubin
from ncu_mcp.report.readers.native.disassembly import Disassembly, disassemble
from ncu_mcp.report.readers.native.framing import Framing, damaged
from ncu_mcp.report.readers.native.line_table import Chain, plain_path
from ncu_mcp.report.readers.native.modules import Module, find_module
from ncu_mcp.report.readers.native.per_instruction import CodeCounters, read_counters
from ncu_mcp.report.readers.native.results import read_result

Ask = Callable[..., Any]  # runs a function of `extract` on this launch, in the worker


@contextmanager
def start_reading(
    path: Path, framing: Framing, launches: Sequence[tuple[int, str]]
) -> Iterator[list["CodeReading"]]:
    """Each launch is a position and a mangled name. nvdisasm starts at once, for all of them."""
    modules = [find_module(path, framing, *launch) for launch in launches]
    kernels = defaultdict(list)  # most of which call nothing
    for module, (_, kernel) in zip(modules, launches, strict=True):
        if module and module.cubin.architecture >= VOLTA and kernel in module.cubin.functions:
            kernels[module.cubin.architecture].append(module.cubin.functions[kernel])
    with ExitStack() as stack:
        started = {
            architecture: stack.enter_context(closing(Disassembly(architecture, functions)))
            for architecture, functions in kernels.items()
        }
        yield [
            CodeReading(path, framing, *launch, module, started)
            for launch, module in zip(launches, modules, strict=True)
        ]


class CodeReading(Struct, frozen=True):
    path: Path
    framing: Framing
    position: int
    kernel: str
    module: Module | None
    started: Mapping[int, Disassembly]  # of the kernels' own functions, by architecture

    def finish(self, ask: Ask) -> KernelCode:
        module = self.module
        code, entry, addresses = _counted_code(ask, self._counters(), module, self.kernel)
        if module and list(addresses) == [self.kernel]:
            texts = self.started[module.cubin.architecture].texts(module.cubin, addresses)
        else:
            texts = disassemble(module.cubin, addresses) if module and addresses else {}
        if missing := [i.pc for i in code.instructions if i.pc not in texts]:
            texts |= ask(extract.sass, missing)
        instructions = (
            Instruction(i.pc, i.counters, texts.get(i.pc), i.frames, i.holds, i.awaits)
            for i in sorted(code.instructions, key=lambda instruction: instruction.pc < entry)
        )
        return replace(code, instructions=tuple(instructions))

    def _counters(self) -> CodeCounters:
        try:
            with self.path.open("rb") as file:
                result = read_result(file, self.framing, self.position)
            return read_counters(result, self.framing.strings)
        except ValueError as error:
            raise damaged(error) from error


def _counted_code(
    ask: Ask, counted: CodeCounters, module: Module | None, kernel: str
) -> tuple[KernelCode, int, dict[str, int]]:
    """All but the SASS. Also the kernel's address, and those of the functions that ran."""
    instructions = tuple(Instruction(*pair) for pair in sorted(counted.by_address.items()))
    sources = {plain_path(name): text for name, text in ask(extract.source_files).items()}
    code = KernelCode(instructions, counted.collected, sources)
    entry = kernel_address(kernel, counted.entries, module.addresses if module else {}, code)
    addresses = _functions_run(module, kernel, entry, code) if module else {}
    if module and addresses:
        code = with_cubin(code, module.cubin, addresses)
    elif code.instructions:
        code = replace(code, chain_problem="The report holds no readable cubin for this kernel.")
    elif module:
        code = replace(code, source_sizes=module.cubin.source_sizes)
    if module and addresses and not module.cubin.has_line_table:
        return code, entry, addresses  # NVIDIA's reader would be slow to find no lines either
    unplaced = [i.pc for i in code.instructions if not i.frames and i.pc in counted.by_address]
    if lines := _as_chains(ask(extract.source_lines, unplaced) if unplaced else {}):
        placed = (replace(i, frames=lines[i.pc]) if i.pc in lines else i for i in code.instructions)
        code = replace(code, instructions=tuple(placed))
    return code, entry, addresses


def _as_chains(lines: Mapping[int, tuple[str, int]]) -> dict[int, Chain]:
    plain = cache(plain_path)
    return {pc: (Frame(plain(file), line),) for pc, (file, line) in lines.items()}


def kernel_address(
    kernel: str, entries: Sequence[int], loaded: Mapping[str, int], code: KernelCode
) -> int:
    """With separate compilation, the kernel need not be the first of the functions that ran."""
    callees = {address for name, address in loaded.items() if name != kernel}
    lowest = min((instruction.pc for instruction in code.instructions), default=0)
    return next((address for address in entries if address not in callees), lowest)


def with_cubin(code: KernelCode, cubin: Cubin, addresses: Mapping[str, int]) -> KernelCode:
    """Add every instruction of the functions at `addresses`, with its chain and scoreboards."""
    merged = {instruction.pc: instruction for instruction in code.instructions}
    has_chains = False
    for name, address in addresses.items():
        function = cubin.functions[name]
        chains = cubin.chains(function)
        has_chains = has_chains or bool(chains)
        offsets = range(0, len(function.code), INSTRUCTION_BYTES)
        for offset, (holds, awaits) in zip(offsets, function.scoreboards(), strict=False):
            known = merged.get(address + offset) or Instruction(address + offset, {})
            frames = chains.get(offset, known.frames)
            merged[known.pc] = Instruction(known.pc, known.counters, None, frames, holds, awaits)
    return replace(
        code,
        instructions=tuple(merged[pc] for pc in sorted(merged)),
        chain_problem=None if has_chains else "The cubin has no readable line table.",
        source_sizes=cubin.source_sizes,
    )


def _functions_run(module: Module, kernel: str, entry: int, code: KernelCode) -> dict[str, int]:
    """The addresses of the module's functions that hold any of the launch's instructions."""
    if module.cubin.architecture < VOLTA:
        return {}  # these encode instructions differently
    pcs = {instruction.pc for instruction in code.instructions}
    if not pcs:  # a report with no per-instruction counters still holds the kernel's code
        return {kernel: entry} if kernel in module.cubin.functions else {}
    return {
        name: address
        for name, address in (module.addresses | {kernel: entry}).items()
        if (function := module.cubin.functions.get(name))
        and not pcs.isdisjoint(range(address, address + len(function.code), INSTRUCTION_BYTES))
    }
