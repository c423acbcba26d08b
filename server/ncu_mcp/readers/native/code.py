"""A launch's instructions: their counters, SASS and source positions."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from ncu_mcp.model import Frame, Instruction, KernelCode
from ncu_mcp.readers.native.cubin import INSTRUCTION_BYTES
from ncu_mcp.readers.native.extract import Action, instances
from ncu_mcp.readers.native.framing import Framing
from ncu_mcp.readers.native.modules import Module, find_module

_PER_INSTRUCTION = (
    "inst_executed",
    "thread_inst_",
    "memory_",
    "derived__memory_",
    "smsp__pcsamp_sample_count",
    "smsp__pcsamp_warps_issue_stalled_",
    "smsp__branch_targets_",
)


def read_code(run: Callable[..., Any], path: Path, framing: Framing, index: int) -> KernelCode:
    """The counters and innermost lines. The rest costs far more, so it waits for `disassemble`."""
    extracted: tuple[KernelCode, str, int] = run(_extract, index)
    code, kernel, entry = extracted
    if not code.instructions:
        return code
    module = find_module(path, framing, index, kernel)
    addresses = _functions_run(module, {kernel: entry}, code) if module else {}
    if module and addresses:
        code = replace(
            code,
            source_sizes=module.cubin.source_sizes,
            has_callees=module.cubin.may_inline
            or len(addresses) > 1
            or any(module.cubin.functions[name].has_subroutines for name in addresses),
        )
    complete = partial(_complete, code, module, addresses, partial(run, _read_sass, index))
    return replace(code, disassemble=cache(complete))


def _functions_run(module: Module, kernel: dict[str, int], code: KernelCode) -> dict[str, int]:
    """The addresses of the module's functions that hold any of the launch's instructions."""
    pcs = {instruction.pc for instruction in code.instructions}
    return {
        name: address
        for name, address in (module.addresses | kernel).items()
        if (function := module.cubin.functions.get(name))
        and not pcs.isdisjoint(range(address, address + len(function.code), INSTRUCTION_BYTES))
    }


def _complete(
    code: KernelCode,
    module: Module | None,
    addresses: dict[str, int],
    read_sass: Callable[[Sequence[int]], list[str | None]],
) -> KernelCode:
    from ncu_mcp.readers.native.nvdisasm import DisassemblyError, disassemble

    listed: dict[int, Instruction] = {}
    problem = "the report holds no cubin for this kernel"
    if module and addresses:
        try:
            listed = {i.pc: i for i in disassemble(module.cubin, addresses)}
            problem = "nvdisasm listed none of this kernel's instructions"
        except DisassemblyError as error:
            problem = str(error)
    merged = dict(listed)
    missing = [instruction for instruction in code.instructions if instruction.pc not in listed]
    texts = read_sass([instruction.pc for instruction in missing]) if missing else []
    for instruction, sass in zip(missing, texts, strict=True):
        merged[instruction.pc] = replace(instruction, sass=sass)
    for instruction in code.instructions:
        known = merged[instruction.pc]
        frames = known.frames or instruction.frames
        merged[instruction.pc] = replace(known, counters=instruction.counters, frames=frames)
    return replace(
        code,
        instructions=tuple(merged[pc] for pc in sorted(merged)),
        chain_problem=None if listed else problem,
    )


def _extract(action: Action, index: int) -> tuple[KernelCode, str, int]:
    """Runs in the worker. Also returns the kernel's mangled name and its address."""
    counters: dict[int, dict[str, float]] = defaultdict(dict)
    names = [
        name
        for name in action.metric_names()
        if name.startswith(_PER_INSTRUCTION) and not name.endswith("_not_issued")
    ]
    for name in names:
        for pc, value in instances(action.metric_by_name(name)):
            if isinstance(pc, int):
                counters[pc].update({name: value} if value and not isinstance(value, str) else {})
    instructions = []
    for pc in sorted(counters):
        position = action.source_info(pc)
        frames = (Frame(_text(position.file_name()), position.line()),) if position else ()
        instructions.append(Instruction(pc, counters[pc], None, frames))
    sources = {_text(path): _text(text) for path, text in action.source_files().items() if text}
    entries = [pc for _, pc in instances(action.metric_by_name("launch__function_pcs"))]
    return (
        KernelCode(tuple(instructions), frozenset(names), sources),
        action.name(action.NameBase_MANGLED),
        entries[0] if entries else min(counters, default=0),
    )


def _read_sass(action: Action, index: int, pcs: Sequence[int]) -> list[str | None]:
    """Runs in the worker. NVIDIA's reader has its own disassembler, which gives no chains."""
    texts = (" ".join(action.sass_by_pc(pc).split()) for pc in pcs)
    return [None if text in ("", "N/A") else text for text in texts]


def _text(native: str) -> str:
    """The native reader escapes bytes that are not UTF-8, and JSON can't hold those."""
    return native.encode("utf-8", "surrogateescape").decode("utf-8", "replace")
