"""A launch's instructions: their counters, SASS and source positions."""

from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ncu_mcp.model import Frame, Instruction, KernelCode
from ncu_mcp.readers.native.extract import Action, instances
from ncu_mcp.readers.native.framing import Framing

_PER_INSTRUCTION = ("inst_executed", "thread_inst_", "memory_", "derived__memory_", "smsp__pcsamp_")


def read_code(run: Callable[..., Any], path: Path, framing: Framing, index: int) -> KernelCode:
    code: KernelCode = run(_extract, index)
    return code


def _extract(action: Action, index: int) -> KernelCode:
    counters: dict[int, dict[str, float]] = defaultdict(dict)
    names = [name for name in action.metric_names() if name.startswith(_PER_INSTRUCTION)]
    for name in names:
        for pc, value in instances(action.metric_by_name(name)):
            counters[pc].update({name: value} if value else {})
    instructions = []
    for pc in sorted(counters):
        position = action.source_info(pc)
        frames = (Frame(position.file_name(), position.line()),) if position else ()
        instructions.append(Instruction(pc, counters[pc], action.sass_by_pc(pc).strip(), frames))
    return KernelCode(tuple(instructions), frozenset(names), dict(action.source_files()))
