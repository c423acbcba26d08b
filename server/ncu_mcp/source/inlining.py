"""Choose the frame of an instruction's inlining chain that the user can edit and should."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from enum import IntEnum
from itertools import groupby

from msgspec import Struct
from msgspec.structs import replace

from ncu_mcp.report.model import Frame, KernelCode
from ncu_mcp.sass.flow import Flow, Subroutine
from ncu_mcp.sass.operation import Operation


class Owner(IntEnum):
    USER = 0
    LIBRARY = 1
    TOOLKIT = 2


_TOOLKIT = re.compile(
    r"/targets/[\w-]+/include/|/include/(?:cccl/|cuda/(?:\w+$|__))|^/usr/(?:include|lib\w*/gcc|lib/llvm[^/]*)/"
    r"|^/(?:usr/local|usr/lib|opt)/cuda[^/]*/|/cuda[-/]?v?\d+\.\d[^/]*/include/|/hpc_sdk/"
    r"|/NVIDIA GPU Computing Toolkit/|/Microsoft Visual Studio/|/include/(?:c\+\+|crt|cuda/std)/"
    r"|/lib/clang/|/nvidia/cu\w+/include/|/cooperative_groups(?:/|\.h$)"
    r"|(?:^|/)(?:sm_\d+_\w+|device_\w*functions|cuda_(?:fp\d+|bf16))\.h(?:pp)?$",
    re.IGNORECASE,
)
_LIBRARY = re.compile(
    r"/(?:site|dist)-packages/|/(?:third[_-]?party|3rdparty|_deps)/"
    r"|/include/(?:cutlass|cute|cub|thrust|ATen|c10)/|/triton/language/|/Kokkos_\w+\.hpp$"
    r"|/(\w+)/include/\1/"
)
_MEMORY = ("load", "store", "atomic", "shared load", "shared store", "shared atomic")
_WRAPPED = ("barrier", "tensor instruction", "tensor-memory access", "fence")
_ONLY_BY_ASM = ("LDSM", "STSM", "LDGSTS")
_DEEPEST_CALL = 8
_MOST_CALLERS = 16


def owner_of(file: str, home: str = "") -> Owner:
    """`home` is the kernel's own file. What lies beside it is the user's, wherever that is."""
    parts, own = (path.replace("\\", "/").split("/") for path in (file, home))
    if _TOOLKIT.search("/".join(parts)):
        return Owner.TOOLKIT
    shared = next((i for i, (a, b) in enumerate(zip(parts, own, strict=False)) if a != b), len(own))
    return Owner.LIBRARY if _LIBRARY.search("/".join(["", *parts[shared:]])) else Owner.USER


def home_of(code: KernelCode) -> str:
    return next((i.frames[-1].file for i in code.instructions if i.frames), "")


class Placement(Struct, frozen=True):
    """A chain, the frame in it to lead with, and the fraction of an instruction that it gets."""

    chain: tuple[Frame, ...]
    lead: int
    fraction: float = 1.0

    @property
    def frame(self) -> Frame:
        return self.chain[self.lead]

    @property
    def callers(self) -> tuple[Frame, ...]:
        return self.chain[self.lead + 1 :]


def place(flow: Flow) -> list[tuple[Placement, ...]]:
    """For each instruction, where its cost goes. Nowhere if it has no line."""
    files = {frame.file for instruction in flow.instructions for frame in instruction.frames}
    home = home_of(flow.code)
    owners = {file: owner_of(file, home) for file in files}
    homes = {i: subroutine for subroutine in flow.subroutines for i in subroutine.body}
    lineless = {subroutine for subroutine in flow.subroutines if _lacks_lines(flow, subroutine)}
    entered: dict[Subroutine, list[tuple[tuple[Frame, ...], float]]] = {}

    def chains(position: int, depth: int = 0) -> list[tuple[tuple[Frame, ...], float]]:
        own = tuple(frame for frame in flow.instructions[position].frames if frame.line > 0)
        subroutine = homes.get(position)
        if subroutine is None or depth > _DEEPEST_CALL:
            return [(own, 1.0)]
        if subroutine not in entered:
            ways: dict[tuple[Frame, ...], float] = defaultdict(float)
            for call in subroutine.calls:
                for chain, part in chains(call, depth + 1) if call not in subroutine.body else ():
                    ways[chain] += part * flow.runs[call]
            main = sorted(ways.items(), key=lambda way: -way[1])[:_MOST_CALLERS]
            total = sum(count for _, count in main)
            entered[subroutine] = [(chain, count / total) for chain, count in main if count]
        own = () if subroutine in lineless else own
        return [(own + chain, part) for chain, part in entered[subroutine]] or [(own, 1.0)]

    def placements(position: int) -> tuple[Placement, ...]:
        return tuple(
            Placement(chain, min(range(len(chain)), key=lambda i: owners[chain[i].file]), part)
            for chain, part in chains(position)
            if chain
        )

    # Neighbours mostly come from one line.
    runs = groupby(
        range(len(flow.instructions)), lambda i: (flow.instructions[i].frames, homes.get(i))
    )
    placed = []
    for first, *rest in (positions for _, positions in runs):
        placed += [placements(first)] * (1 + len(rest))
    for position in _callers_work(flow, placed):
        (placement,) = placed[position]
        if owners[placement.callers[0].file] <= owners[placement.frame.file]:
            placed[position] = (replace(placement, lead=placement.lead + 1),)
    _leave_wrappers(flow, placed, owners)
    return placed


def _leave_wrappers(
    flow: Flow, placed: list[tuple[Placement, ...]], owners: Mapping[str, Owner]
) -> None:
    """A helper around one instruction says nothing about which of its uses is meant."""
    calls: dict[tuple[Frame, ...], list[tuple[Frame, Operation]]] = defaultdict(list)
    for operation, placements in zip(flow.operations, placed, strict=True):
        for chain in (placement.chain for placement in placements if not operation.is_move):
            for depth in range(len(chain) - 1):
                calls[chain[depth + 1 :]].append((chain[depth], operation))
    wrappers = {callers for callers, contents in calls.items() if _is_wrapper(contents)}
    for position, placements in enumerate(placed):
        if wrappers and len(placements) == 1:
            (one,) = placements
            while one.callers in wrappers and owners[one.callers[0].file] <= owners[one.frame.file]:
                one = replace(one, lead=one.lead + 1)
            placed[position] = (one,)


def _is_wrapper(contents: list[tuple[Frame, Operation]]) -> bool:
    work = [
        (frame, operation)
        for frame, operation in contents
        if operation.kind in (*_MEMORY, *_WRAPPED)
        or operation.is_float_math
        or operation.opcode == "WARPGROUP"
    ]
    if not work:
        return False
    if all(o.kind == "tensor instruction" or o.opcode == "WARPGROUP" for _, o in work):
        return True
    if all(o.kind in _WRAPPED or o.is_bulk_copy for _, o in work):
        return len({frame for frame, _ in work}) == 1
    # An `asm` statement, and at most a line that converts its address.
    return any(o.opcode in _ONLY_BY_ASM for _, o in work) and len({f for f, _ in contents}) <= 2


def _call_sites(placements: Iterable[Placement]) -> dict[Frame, set[Frame]]:
    sites: dict[Frame, set[Frame]] = defaultdict(set)
    for placement in placements:
        sites[placement.frame].update(placement.callers[:1])
    return sites


def _lacks_lines(flow: Flow, subroutine: Subroutine) -> bool:
    """The compiler's own routines, such as division, inherit the line of the code before them."""
    inherited = flow.instructions[subroutine.body.start - 1].frames
    return all(flow.instructions[i].frames in ((), inherited) for i in subroutine.body)


def _callers_work(flow: Flow, placed: list[tuple[Placement, ...]]) -> list[int]:
    """The instructions in a user's inlined helper that only its caller can change."""
    inlined = {i: its[0] for i, its in enumerate(placed) if len(its) == 1 and its[0].callers}
    # What each inlined call consists of, and from where each helper line is called.
    contents = defaultdict(set)
    sites = _call_sites(inlined.values())
    for position, placement in inlined.items():
        operation = flow.operations[position]
        if not operation.is_move:
            contents[placement.callers].add((placement.frame, operation.kind))

    def is_bare_access(position: int) -> bool:
        """A wrapper that computes nothing is handed its address, by several callers."""
        placement = inlined[position]
        return (
            flow.operations[position].kind in _MEMORY
            and len(sites[placement.frame]) > 1
            and len(contents[placement.callers]) == 1
        )

    def is_returned_conversion(position: int) -> bool:
        """A conversion whose result leaves the helper as it is makes the caller's type."""
        operation = flow.operations[position]
        if not operation.is_conversion:
            return False
        callers = inlined[position].callers

        def overwrites(i: int) -> bool:
            other = flow.operations[i]
            return not other.guard and not operation.writes.isdisjoint(other.writes)

        return any(
            placed[i][0].chain[1:][-len(callers) :] != callers
            for i in flow.after(position, overwrites)
            if placed[i] and not operation.writes.isdisjoint(flow.operations[i].reads)
        )

    return [i for i in inlined if is_bare_access(i) or is_returned_conversion(i)]
