"""`inspect_kernel` as Markdown."""

from collections.abc import Iterator, Mapping

from ncu_mcp.analysis.views.code import fold_cold
from ncu_mcp.quoting import block, code, shorten
from ncu_mcp.render import text
from ncu_mcp.render.text import number, paragraphs, table
from ncu_mcp.results.inspection import CodeRow, Fold, Inspection, Traffic

_TITLES = {"code": "Code", "instructions": "Instruction mix", "memory": "Memory traffic"}
_LEVELS = {"dram": "DRAM", "l2": "L2", "l1": "L1", "shared": "Shared"}
_ROLES = {
    "overhead": "addressing, tests and loop control",
    "expansion": "divisions and precise functions",
    "waiting": "polling of memory barriers",
}
_MOST_OPCODES = 25
_NOT_MEASURED = "-"


def render_inspect_kernel(result: Inspection) -> str:
    def reply(body: str | None) -> str:
        return paragraphs(
            f"## {_TITLES[result.view]} of {code(result.kernel, 80)}, launch {result.launch}",
            result.selection,
            body,
            text.next_capture(result.next_capture) if result.next_capture else None,
        )

    if result.view == "code":
        sizes = text.fewer(len(result.instructions))
        return text.first_that_fits(reply(_code(result, rows)) for rows in sizes)
    return reply(_mix(result) if result.view == "instructions" else _memory(result))


def _code(result: Inspection, limit: int) -> str | None:
    if not result.instructions:
        return None
    rows, folds = fold_cold(result.instructions, limit, result.folded)
    items: list[CodeRow | Fold] = [*rows, *folds]
    items.sort(key=lambda item: item.start if isinstance(item, Fold) else item.address)
    return paragraphs(
        "Each row has the address, the warps that ran it, the lanes that were on, its samples and "
        "their main stall. Samples fall on the instruction that waits, and `map_to_source` names "
        "what it waits for. A `|` marks each loop around it, and `-` means not measured.",
        block("\n".join(_listing(items, result))),
        'Open folded code with `part`, such as "loop" or an address range.' if folds else None,
    )


def _listing(items: list[CodeRow | Fold], result: Inspection) -> Iterator[str]:
    ends = {loop.start: loop.end for loop in result.loops}
    region = place = None
    for item in items:
        if isinstance(item, Fold):
            yield _fold(item)
            continue
        if item.region not in (region, None):
            region = item.region
            yield f"[{region}]"
        if item.address in ends:
            yield f"a loop, to {ends[item.address]:#x}:"
        here = f"{shorten(text.file_name(item.file), 40)}:{item.line}" if item.file else None
        if here and item.kernel_line:
            here += f", from line {item.kernel_line}"
        lanes = None if item.lanes is None else round(item.lanes)
        yield (
            f"{item.address:#06x} {_amount(item.executed):>9} {_amount(lanes):>2} "
            f"{_amount(item.samples):>6} {'|' * item.loop_depth}{shorten(item.sass, 80)}"
            + f"  ({item.stall})" * bool(item.stall)
            + f"  // {here}" * (here not in (place, None))
        )
        place = here


def _fold(fold: Fold) -> str:
    what = f"... {fold.start:#x}-{fold.end:#x}: {text.count(fold.count, 'instruction')}"
    if fold.executed == 0:
        return f"{what} that never ran"
    return f"{what}, {text.count(fold.samples, 'sample')}" if fold.samples else what


def _mix(result: Inspection) -> str | None:
    total = sum(result.opcodes.values())
    if not total:
        return None

    def counts(title: str, amounts: Mapping[str, int]) -> str | None:
        rows = [(name, number(runs), f"{runs / total:.1%}") for name, runs in amounts.items()]
        return table((title, "Warp instructions", "Share"), rows) if rows else None

    top = {code(name, 30): runs for name, runs in list(result.opcodes.items())[:_MOST_OPCODES]}
    if rest := total - sum(top.values()):
        top[f"{len(result.opcodes) - len(top)} others"] = rest
    return paragraphs(
        f"Warps ran {total:,} instructions.",
        counts("Role", {_ROLES.get(role, role): runs for role, runs in result.roles.items()}),
        counts("Access, for each thread", result.accesses),
        counts("Opcode", top),
    )


def _memory(result: Inspection) -> str:
    levels = [
        (
            _LEVELS[level.name],
            _size(level.bytes, "B"),
            _size(level.bytes_per_s, "B/s"),
            _percent(level.pct_of_peak),
            _percent(level.hit_rate),
        )
        for level in result.levels
    ]
    header = ("Access", "Bytes", "Requests", "Sectors per request", "L1 hit rate")
    moving = [_moved(row) for row in result.traffic if row.bytes]
    shared = [
        (row.name, _amount(row.wavefronts), _amount(row.bank_conflicts))
        for row in result.traffic
        if row.wavefronts
    ]
    return paragraphs(
        table(("Level", "Bytes", "Rate", "Share of peak", "Hit rate"), levels),
        "A share of peak is that of the level's busiest part, which may not be its bytes. Shared "
        "bytes are those that threads load and store, without copies or WGMMA's reads. A `-` means "
        "not measured.",
        table(header, moving) if moving else None,
        "The requests of async copies are also among those of global loads."
        * any(row.name.startswith("async") for row in result.traffic),
        table(("Access", "Wavefronts", "Bank conflicts"), shared) if shared else None,
    )


def _moved(row: Traffic) -> tuple[str, ...]:
    each = row.sectors / row.requests if row.sectors and row.requests else None
    return (
        row.name,
        _size(row.bytes, "B"),
        _amount(row.requests),
        _amount(each),
        _percent(row.hit_rate),
    )


def _amount(value: float | None) -> str:
    return _NOT_MEASURED if value is None else number(value)


def _size(value: float | None, unit: str) -> str:
    return _NOT_MEASURED if value is None else text.with_prefix(value, unit)


def _percent(value: float | None) -> str:
    return _NOT_MEASURED if value is None else f"{value:.1f}%"
