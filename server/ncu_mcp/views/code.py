"""A kernel's instructions in address order, with the cold ones folded."""

import re
from collections.abc import Iterable, Sequence

from ncu_mcp.account.account import Account
from ncu_mcp.errors import NcuMcpError
from ncu_mcp.report import counters
from ncu_mcp.report.model import INSTRUCTION_BYTES
from ncu_mcp.results.inspection import CodeRow, Fold, LoopSpan
from ncu_mcp.safe_text.quoting import code

_RANGE = re.compile(
    r"(0x[0-9a-f]{1,16}|\d{1,18})(?:\s*(?:-|\u2013|\.\.)\s*(0x[0-9a-f]{1,16}|\d{1,18}))?"
)
# An instruction that waits means little without those around it.
_NEIGHBOURS = 3
_TIE_BREAK = 1e-6


def list_code(account: Account) -> list[CodeRow]:
    flow, collected = account.flow, account.code.collected
    regions = {entry.position: region for entry, region in account.layout.regions.items()}
    is_counted, has_lanes = account.grade == "counted", counters.THREADS.name_in(collected)
    rows = []
    for position, instruction in enumerate(flow.instructions):
        if not (sass := flow.relative_sass(position)):
            continue
        runs, stalls = counters.EXECUTED.of(instruction), counters.stalls(instruction)
        lanes = counters.THREADS.of(instruction) / runs if has_lanes and runs else None
        frame, loop = next(iter(instruction.frames), None), flow.loops[position]
        rows.append(
            CodeRow(
                address=flow.offset(position),
                sass=" ".join(sass.split()),
                executed=round(runs) if is_counted else None,
                lanes=lanes and round(lanes, 1),
                samples=round(sum(stalls.values())) if account.samples else None,
                stall=max(stalls, key=stalls.__getitem__, default=None),
                file=frame.file if frame else None,
                line=frame.line if frame else None,
                kernel_line=instruction.frames[-1].line if instruction.frames[1:] else None,
                region=regions.get(position),
                loop_depth=len(loop.nest) if loop else 0,
            )
        )
    return rows


def list_loops(account: Account) -> list[LoopSpan]:
    flow = account.flow
    spans = sorted({(loop.start, loop.end) for loop in flow.loops if loop})
    return [LoopSpan(start=flow.offset(start), end=flow.offset(end)) for start, end in spans]


def select_part(rows: Sequence[CodeRow], part: str) -> list[CodeRow]:
    """`part` is a region, an address, or two addresses."""
    wanted = part.strip().lower()
    if match := _RANGE.fullmatch(wanted):
        ends = [int(end, 16 if "x" in end else 10) for end in match.groups() if end]
        chosen = [row for row in rows if min(ends) <= row.address <= max(ends)]
    else:
        chosen = [row for row in rows if row.region == wanted]
    if not chosen:
        regions = ", ".join(dict.fromkeys(row.region for row in rows if row.region))
        raise NcuMcpError(
            f"No instruction is in {code(part, 60)}.",
            f"Give addresses within 0x0-{rows[-1].address:#x}"
            + (f", or one of the regions {regions}." if regions else "."),
        )
    return chosen


def fold_cold(
    rows: Sequence[CodeRow], limit: int, folded: Iterable[Fold] = ()
) -> tuple[list[CodeRow], list[Fold]]:
    """Keep the `limit` hottest rows."""
    heat = _heat(rows)
    hottest = sorted(range(len(rows)), key=lambda i: -heat[i])[:limit]
    # What never ran is folded even if there is room, unless nothing else was asked for.
    kept = {i for i in hottest if rows[i].executed != 0} or set(hottest)
    cold = [
        Fold(start=r.address, end=r.address, count=1, executed=r.executed, samples=r.samples)
        for i, r in enumerate(rows)
        if i not in kept
    ]
    return [rows[i] for i in sorted(kept)], _joined([*cold, *folded])


def _heat(rows: Sequence[CodeRow]) -> list[float]:
    samples = sum(row.samples or 0 for row in rows) or 1
    executed = sum(row.executed or 0 for row in rows)
    own = [
        (row.samples or 0) / samples + (row.executed or 0) / executed
        if executed
        else (row.samples or 0) + row.loop_depth
        for row in rows
    ]
    return [
        max(own[max(i - _NEIGHBOURS, 0) : i + _NEIGHBOURS + 1]) + own[i] * _TIE_BREAK
        if row.executed != 0
        else 0
        for i, row in enumerate(rows)
    ]


def _joined(folds: list[Fold]) -> list[Fold]:
    runs: list[list[Fold]] = []
    for fold in sorted(folds, key=lambda fold: fold.start):
        if not runs or fold.start - runs[-1][-1].end > INSTRUCTION_BYTES:
            runs.append([])
        runs[-1].append(fold)
    return [
        Fold(
            start=run[0].start,
            end=run[-1].end,
            count=sum(fold.count for fold in run),
            executed=_total(fold.executed for fold in run),
            samples=_total(fold.samples for fold in run),
        )
        for run in runs
    ]


def _total(amounts: Iterable[int | None]) -> int | None:
    known = [amount for amount in amounts if amount is not None]
    return sum(known) if known else None
