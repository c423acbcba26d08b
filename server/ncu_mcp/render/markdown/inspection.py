"""`inspect_kernel` as Markdown."""

from collections.abc import Iterator, Mapping, Sequence

from ncu_mcp.account.utilisation import LIMITING
from ncu_mcp.render import text
from ncu_mcp.render.text import number, paragraphs, table
from ncu_mcp.results.inspection import CodeRow, Fold, Inspection, Level, Traffic
from ncu_mcp.results.phrases import ROLES
from ncu_mcp.safe_text.quoting import block, code, shorten
from ncu_mcp.views.code import fold_cold

_TITLES = {"code": "Code", "instructions": "Instruction mix", "memory": "Memory traffic"}
_LEVELS = {"dram": "DRAM", "l2": "L2", "l1": "L1", "shared": "Shared memory"}
_LEAST_OPCODE_SHARE = 0.01
_NOT_MEASURED = "-"


def render_inspect_kernel(result: Inspection) -> str:
    def reply(body: str | None) -> str:
        return paragraphs(
            f"# {_TITLES[result.view]} of {code(result.kernel, 80)} (launch {result.launch})",
            result.selection,
            body,
            text.next_capture(result.next_capture) if result.next_capture else None,
        )

    if result.view == "code":
        count = len(result.instructions)
        sizes = [count] if result.is_limit_given else text.fewer(count)
        return text.first_that_fits(reply(_code(result, rows)) for rows in sizes)
    return reply(_mix(result) if result.view == "instructions" else _memory(result))


def _code(result: Inspection, limit: int) -> str | None:
    if not result.instructions:
        return None
    rows, folds = fold_cold(result.instructions, limit, result.folded)
    items: list[CodeRow | Fold] = [*rows, *folds]
    items.sort(key=lambda item: item.start if isinstance(item, Fold) else item.address)
    has_lanes = any(row.lanes is not None for row in rows)
    has_loops = any(row.loop_depth for row in rows)
    return paragraphs(
        _most_sampled(result),
        block("\n".join(_listing(items, result))),
        " ".join(
            ["`lanes` are the threads of a warp for which its predicate held."] * has_lanes
            + ["Each `|` marks a loop around the instruction."] * has_loops
            + ["To list what is folded (`...`), give its addresses as `part`."] * bool(folds)
        ),
    )


def _most_sampled(result: Inspection) -> str | None:
    top = max(result.instructions, key=lambda row: row.samples or 0)
    if not top.samples:
        return None
    return (
        f"Warps were sampled most often at `{top.address:#06x}`, {code(top.sass, 80)}. A sample "
        "falls on the instruction that waits, and `map_to_source` names what it waits for."
    )


def _listing(items: list[CodeRow | Fold], result: Inspection) -> Iterator[str]:
    ends = {loop.start: loop.end for loop in result.loops}
    is_counted = any(row.executed is not None or row.samples for row in result.instructions)
    figures = f"{'warps':>11} {'lanes':>5} {'samples':>7} " * is_counted
    yield f"offset {figures}instruction{'  (main stall)' * is_counted}"
    region = place = None
    for item in items:
        if isinstance(item, Fold):
            yield _fold(item)
            continue
        if item.region not in (region, None):
            region = item.region
            yield f"[{region}]"
        if item.address in ends:
            yield f"A loop runs from here to {ends[item.address]:#x}:"
        here = f"{shorten(text.file_name(item.file), 40)}:{item.line}" if item.file else None
        if here and item.kernel_line:
            here += f", inlined at line {item.kernel_line}"
        lanes = None if item.lanes is None else round(item.lanes)
        figures = f"{_amount(item.executed):>11} {_amount(lanes):>5} {_amount(item.samples):>7} "
        yield (
            f"{item.address:#06x} {figures * is_counted}"
            f"{'|' * item.loop_depth}{shorten(item.sass, 80)}"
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

    top = {
        code(name, 30): runs
        for name, runs in result.opcodes.items()
        if runs >= _LEAST_OPCODE_SHARE * total
    }
    if rest := total - sum(top.values()):
        top[text.count(len(result.opcodes) - len(top), "other")] = rest
    roles = {ROLES.get(role, role): runs for role, runs in result.roles.items()}
    lead = f"Warps ran {total:,} instructions."
    if main := next(iter(roles), None):
        lead += f" The largest share, {roles[main] / total:.0%}, went to {main}."
    return paragraphs(
        lead,
        counts("Purpose", roles),
        counts("Access, by bytes per thread", result.accesses),
        counts("Opcode", top),
    )


def _memory(result: Inspection) -> str | None:
    levels = [
        (
            _LEVELS[level.name],
            _size(level.bytes, "B"),
            _size(level.bytes_per_s, "B/s"),
            _percent(level.pct_of_peak),
            _percent(level.hit_rate),
        )
        for level in result.levels
        if level.bytes != 0 or level.name != "shared" or any(r.wavefronts for r in result.traffic)
    ]
    moving = [_moved(row) for row in result.traffic if row.bytes]
    shared = [
        (row.name, _amount(row.wavefronts), _amount(row.bank_conflicts))
        for row in result.traffic
        if row.wavefronts
    ]
    return paragraphs(
        _busiest(result.levels),
        _measured(("Level", "Bytes", "Rate", "Load (share of peak)", "Hit rate"), levels),
        " ".join(_level_notes(result)),
        _measured(("Access", "Bytes", "Requests", "32-byte sectors each", "L1 hit rate"), moving),
        "The requests of async copies are also counted among those of global loads."
        * any(row.name.startswith("async") for row in result.traffic),
        _measured(("Access", "Turns (wavefronts)", "Bank conflicts"), shared),
    )


def _busiest(levels: Sequence[Level]) -> str | None:
    # Shared memory is a part of L1, whose load includes it.
    loaded = [level for level in levels if level.pct_of_peak and level.name != "shared"]
    if len(loaded) < len(levels) - 1:
        return None
    loads = {level.name: level.pct_in_diagnosis or level.pct_of_peak or 0 for level in loaded}
    top = max(loads, key=loads.__getitem__)
    said = f"The busiest level is {_LEVELS[top]}, at {loads[top]:.0f}% of its peak."
    aside = " That is the load on its busiest part, which can be high even if few bytes move."
    return said + aside * (top != "dram" and loads[top] >= LIMITING)


def _level_notes(result: Inspection) -> Iterator[str]:
    has_copies = any(row.name.startswith(("async", "TMA")) for row in result.traffic)
    for level in (level for level in result.levels if level.pct_in_diagnosis is not None):
        yield (
            f"`diagnose` puts {_LEVELS[level.name]} at {level.pct_in_diagnosis:.0f}%, as it uses "
            "only the counters behind `ncu`'s Memory %, over the whole launch."
        )
    for level in (level for level in result.levels if level.bytes):
        if level.name == "dram" and not any("bytes" in one.metric for one in level.evidence):
            yield "DRAM's bytes were not counted, so they are worked out from its load."
        if level.name == "shared" and has_copies:
            yield "Shared memory's bytes leave out async copies and what tensor cores read."


def _measured(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str | None:
    """A table without its empty rows and columns."""
    rows = [row for row in rows if set(row[1:]) != {_NOT_MEASURED}]
    kept = [i for i in range(len(header)) if any(row[i] != _NOT_MEASURED for row in rows)]
    return (
        table([header[i] for i in kept], ([row[i] for i in kept] for row in rows)) if rows else None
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
