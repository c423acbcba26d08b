"""A launch's instructions: their counters, SASS and source positions."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

from ncu_mcp.report.model import INSTRUCTION_BYTES, Frame, Instruction, KernelCode
from ncu_mcp.report.readers.native.cubin import VOLTA, Cubin
from ncu_mcp.report.readers.native.extract import Action, counts_by_address, instances, plain_text
from ncu_mcp.report.readers.native.framing import Framing
from ncu_mcp.report.readers.native.line_table import plain_path
from ncu_mcp.report.readers.native.modules import Module, find_module
from ncu_mcp.report.readers.native.nvdisasm import disassemble, list_functions, place
from ncu_mcp.report.readers.opcodes import NO_SASS

_PER_INSTRUCTION = (
    "inst_executed",
    "thread_inst_",
    "memory_",
    "derived__memory_",
    "smsp__pcsamp_sample_count",
    "smsp__pcsamp_warps_issue_stalled_",
    "smsp__branch_targets_",
)


def read_code(
    run: Callable[..., Any], path: Path, framing: Framing, index: int, kernel: str
) -> KernelCode:
    """`kernel` is the mangled name."""
    module = find_module(path, framing, index, kernel)
    with ThreadPoolExecutor(1) as pool:
        # nvdisasm takes as long to start as the worker does, and most kernels call nothing else.
        is_there = module and kernel in module.cubin.functions
        listing = module and pool.submit(list_functions, module.cubin, [kernel] if is_there else [])
        extracted: tuple[KernelCode, list[int]] = run(_extract, index)
    code, entries = extracted
    entry = kernel_address(kernel, entries, module.addresses if module else {}, code)
    addresses = _functions_run(module, kernel, entry, code) if module else {}
    texts = {}
    if module and listing and addresses:
        code = with_cubin(code, module.cubin, addresses)
        if list(addresses) == [kernel]:
            texts = place(listing.result(), module.cubin, addresses)
        else:
            texts = disassemble(module.cubin, addresses)
    elif code.instructions:
        code = replace(code, chain_problem="The report holds no readable cubin for this kernel.")
    elif module:
        return replace(code, source_sizes=module.cubin.source_sizes)
    if missing := [i.pc for i in code.instructions if i.pc not in texts]:
        texts |= run(_read_sass, index, missing)
    kernel_first = sorted(code.instructions, key=lambda instruction: instruction.pc < entry)
    return replace(code, instructions=tuple(replace(i, sass=texts.get(i.pc)) for i in kernel_first))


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
        for offset in range(0, len(function.code), INSTRUCTION_BYTES):
            known = merged.get(address + offset) or Instruction(address + offset, {})
            frames = chains.get(offset, known.frames)
            holds, awaits = function.scoreboards(offset)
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


def _extract(action: Action, index: int) -> tuple[KernelCode, list[int]]:
    """Runs in the worker. Also returns the addresses of the functions that ran."""
    counters: dict[int, dict[str, float]] = defaultdict(dict)
    names = [
        name
        for name in action.metric_names()
        if name.startswith(_PER_INSTRUCTION) and not name.endswith("_not_issued")
    ]
    metrics = {name: action.metric_by_name(name) for name in names}
    # Metrics with as many instances cover the same instructions, which are listed even if idle.
    for metric in {its.num_instances(): its for its in metrics.values()}.values():
        counters |= {pc: {} for pc, _ in instances(metric) if isinstance(pc, int)}
    for name, metric in metrics.items():
        for pc, value in counts_by_address(metric):
            counters[pc][name] = value
    instructions = []
    for pc in sorted(counters):
        position = action.source_info(pc)
        frames = (
            (Frame(plain_path(plain_text(position.file_name())), position.line()),)
            if position
            else ()
        )
        instructions.append(Instruction(pc, counters[pc], None, frames))
    sources = {
        plain_path(plain_text(path)): plain_text(text)
        for path, text in action.source_files().items()
        if text
    }
    entries = [pc for _, pc in instances(action.metric_by_name("launch__function_pcs"))]
    return KernelCode(tuple(instructions), frozenset(names), sources), entries


def _read_sass(action: Action, index: int, pcs: Sequence[int]) -> dict[int, str]:
    """Runs in the worker. NVIDIA's reader has a disassembler of its own, for older GPUs too."""
    texts = {pc: " ".join(action.sass_by_pc(pc).split()) for pc in pcs}
    return {pc: text for pc, text in texts.items() if text not in NO_SASS}
