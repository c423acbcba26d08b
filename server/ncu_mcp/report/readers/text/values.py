"""From sheets of printed values to launches in base units."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache

from msgspec.structs import replace

from ncu_mcp.errors import NcuMcpError
from ncu_mcp.report import metrics as concepts
from ncu_mcp.report.model import Dim3, Instance, Launch, LaunchInfo, Metric, Report
from ncu_mcp.report.readers.grids import BLOCK_COUNT, grid_in_blocks
from ncu_mcp.report.readers.labels import EITHER_BASIS, LABELS
from ncu_mcp.report.readers.opcodes import PLAIN, WITH_MODIFIERS, opcode_mix, plain_opcodes
from ncu_mcp.report.readers.text.csv_rows import unguard
from ncu_mcp.report.readers.text.durations import cycles, implied_duration_ns
from ncu_mcp.report.readers.text.instances import parse_instances
from ncu_mcp.report.readers.text.numbers import (
    NOT_MEASURED,
    Clue,
    Convention,
    looks_numeric,
    settle,
    unreadable,
)
from ncu_mcp.report.readers.text.reader import TextReader
from ncu_mcp.report.readers.text.sheet import Sheet
from ncu_mcp.report.readers.text.signatures import function_name, is_mangled
from ncu_mcp.report.readers.text.spelling import OPCODES_COLUMN
from ncu_mcp.report.readers.text.units import to_base
from ncu_mcp.safe_text.privacy import redact, redact_name
from ncu_mcp.safe_text.quoting import code

DURATION = "gpu__time_duration.sum"
_GPU = "device__attribute_display_name"
_LISTS = frozenset({"launch__tpc_enabled"})  # "0,1" is no decimal

# Instances follow the total: "12 (5; 7)" in a terminal, "12 {2}" in the GUI.
_TOTAL = re.compile(r"(?:([-+]?[0-9][^({]*|n/a )|)(?:\((?!!)|\{[0-9])")
_WHOLE = re.compile(
    r"launch__(?!waves|occupancy_cluster)|device__|[^.]*\.(?:sum|max|min)$"
    r"|(?:memory_|derived__memory_|sass__|smsp__pcsamp_|(?:thread_)?inst_executed)[^.]*$"
)
# What a spreadsheet with decimal commas makes of 1.898400. No scaled value is that large.
_REGROUPED = re.compile(r"[0-9]{1,3}(?:\.[0-9]{3}){2,}")
_SCALED = re.compile(
    r"\w+__cycles_elapsed\.avg\.per_second|dram__bytes\w*\.sum(?:\.per_second)?"
    r"|launch__shared_mem_per_block\w*"
)
_LAUNCHES_KEPT = 8
_SCHEDULERS_PER_SM = 4
_IPC_ROUNDING = 0.0053  # both figures are printed to two decimals


def read_sheets(sheets: Sequence[Sheet], format: str, *, is_cut: bool = False) -> TextReader:
    convention = settle(_distinct_values(sheets), _clues(sheets))
    hosts = {sheet.host for sheet in sheets}
    infos = tuple(_info(sheet, i, convention, hosts) for i, sheet in enumerate(sheets))
    is_timed = any(name in sheet.names for sheet in sheets for name in concepts.DURATION.names)
    if not (is_timed or is_cut):  # a cut text has only lost its durations
        infos = _with_implied_times(infos, sheets, convention)

    @lru_cache(maxsize=_LAUNCHES_KEPT)
    def load(index: int) -> Launch:
        return _launch(sheets[index], infos[index], convention, hosts)

    def load_instances(index: int, names: Sequence[str]) -> dict[str, list[Instance]]:
        found = _instances(sheets[index], set(names), convention, hosts)
        if PLAIN in names and not found.get(PLAIN):  # our own raw CSV has a column for these
            found[PLAIN] = [Instance(*pair) for pair in plain_opcodes(load(index).opcodes)]
        return found

    return TextReader(Report(format=format, launches=infos), load, load_instances=load_instances)


def _with_implied_times(
    infos: Sequence[LaunchInfo], sheets: Sequence[Sheet], convention: Convention
) -> tuple[LaunchInfo, ...]:
    """Durations for all or for none, since a ranking of some would pass over the others."""
    implied = [implied_duration_ns(sheet, convention) for sheet in sheets]
    is_whole = all(implied)
    return tuple(
        replace(info, duration_ns=ns if is_whole else None, cycles=cycles(sheet, convention))
        for info, sheet, ns in zip(infos, sheets, implied, strict=True)
    )


def _distinct_values(sheets: Sequence[Sheet]) -> Iterator[str]:
    distinct: dict[str, None] = {}
    for sheet in sheets:
        texts = sheet.texts
        if not _LISTS.isdisjoint(sheet.names):
            texts = [t for name, t in zip(sheet.names, texts, strict=True) if name not in _LISTS]
        distinct.update(dict.fromkeys(texts))
    return map(_total, distinct)


def _clues(sheets: Sequence[Sheet]) -> Iterator[Clue]:
    for sheet in sheets:
        for name, unit, text in zip(sheet.names, sheet.units, sheet.texts, strict=True):
            is_count = sheet.invocations == 1 and not to_base(unit)[1] and _WHOLE.match(name)
            if name not in _LISTS:
                yield Clue(_total(text), is_whole=bool(is_count), is_below_1000=unit == "%")


def _total(text: str) -> str:
    found = _TOTAL.match(text)
    return (found[1] or "").rstrip() if found else text


def _metric(name: str, unit: str, text: str, convention: Convention, index: int) -> Metric:
    base, exponent = to_base(unit)
    total = _total(text)
    if name in _LISTS:
        return Metric(name, text, base)
    if unit and _SCALED.fullmatch(name) and not base.startswith(("hz", "byte")):
        raise _unknown_scale(code(name, 120), unit)
    if (exponent > 0 or "pct_of_peak" in name) and _REGROUPED.fullmatch(total):
        raise unreadable(text, f"{code(name, 120)} of launch {index}")
    value = convention.parse(total.removesuffix("%").rstrip() if base == "%" else total, exponent)
    if value is not None or NOT_MEASURED.fullmatch(total):
        return Metric(name, value, base)
    # Names with a suffix are hardware counters, which are always numbers.
    if looks_numeric(total) or ("__" in name and "." in name):
        raise unreadable(text, f"{code(name, 120)} of launch {index}")
    return Metric(name, unguard(text), base)


def _info(sheet: Sheet, index: int, convention: Convention, hosts: set[str]) -> LaunchInfo:
    duration = duration_range = None
    if name := next((name for name in concepts.DURATION.names if name in sheet.names), None):
        position = sheet.names.index(name)
        duration, *ends = (
            _nanoseconds(_metric(name, sheet.units[position], text, convention, index))
            for text in (sheet.texts[position], *(sheet.duration_range or ()))
        )
        if ends and ends[0] is not None and ends[1] is not None:
            duration_range = (ends[0], ends[1])
    gpu = sheet.texts[sheet.names.index(_GPU)] if _GPU in sheet.names else sheet.gpu
    grid = grid_in_blocks(sheet.grid, sheet.block, _count(sheet, BLOCK_COUNT, convention))
    return LaunchInfo(
        index=index,
        kernel=sheet.kernel or function_name(sheet.signature),
        signature=sheet.signature,
        mangled=sheet.mangled or (sheet.signature if is_mangled(sheet.signature) else None),
        gpu=unguard(gpu) if gpu and not NOT_MEASURED.fullmatch(gpu) else None,
        grid=grid or _shape(sheet, "grid", convention),
        block=sheet.block or _shape(sheet, "block", convention),
        duration_ns=duration,
        invocations=sheet.invocations,
        duration_range_ns=duration_range,
        nvtx=tuple(
            replace(r, name=redact_name(r.name, hosts), domain=redact_name(r.domain, hosts))
            for r in sheet.nvtx
        ),
        rank=sheet.rank,
    )


def _count(sheet: Sheet, name: str, convention: Convention) -> int | None:
    count = convention.parse(sheet.texts[sheet.names.index(name)]) if name in sheet.names else None
    return count if isinstance(count, int) and count > 0 else None


def _shape(sheet: Sheet, kind: str, convention: Convention) -> Dim3 | None:
    """Old headings have no shape. Where only its size is printed, that stands for it."""
    x, y, z = (_count(sheet, f"launch__{kind}_dim_{axis}", convention) for axis in "xyz")
    size = _count(sheet, f"launch__{kind}_size", convention)
    if x and y and z and size in (None, x * y * z):
        return (x, y, z)
    # A summary's size is a mean over launches.
    return (size, 1, 1) if size and sheet.invocations == 1 else None


def _nanoseconds(duration: Metric) -> float | None:
    if not isinstance(duration.value, int | float):
        return None
    if duration.unit != "ns":
        raise _unknown_scale("The duration", duration.unit)
    return duration.value


def _unknown_scale(what: str, unit: str) -> NcuMcpError:
    return NcuMcpError(
        f"{what} has the unit {code(unit, 20)}, so its scale is unknown.",
        "Keep the units that ncu prints, or give the .ncu-rep.",
    )


def _launch(sheet: Sheet, info: LaunchInfo, convention: Convention, hosts: set[str]) -> Launch:
    metrics: dict[str, Metric] = {}
    opcodes: dict[str, int] = {}
    # One label can stand for several metrics, and then no value is the label's own.
    unclear = {name for name, count in Counter(sheet.names).items() if count > 1 and " " in name}
    for name, unit, text in zip(sheet.names, sheet.units, sheet.texts, strict=True):
        if text and name not in metrics and name not in unclear and name != OPCODES_COLUMN:
            metric = _metric(name, unit, text, convention, info.index)
            if isinstance(metric.value, str) and name != _GPU:
                metric = replace(metric, value=redact(metric.value, hosts))
            metrics[name] = metric
        if name == WITH_MODIFIERS or (name in (PLAIN, OPCODES_COLUMN) and not opcodes):
            counts = {
                one.correlation_id: int(one.value)
                for one in parse_instances(name, text, convention, 0)
                if isinstance(one.correlation_id, str) and one.value
            }
            opcodes = opcode_mix(counts) or opcodes
    for metric in _from_heading(sheet, info):
        metrics.setdefault(metric.name, metric)
    return Launch(info, _with_basis(Launch(info, metrics)), opcodes, tuple(sheet.advice))


def _instances(
    sheet: Sheet, names: set[str], convention: Convention, hosts: set[str]
) -> dict[str, list[Instance]]:
    found: dict[str, list[Instance]] = {}
    for name, unit, text in zip(sheet.names, sheet.units, sheet.texts, strict=True):
        if name in names and not found.get(name):
            found[name] = [
                replace(one, value=redact(one.value, hosts)) if isinstance(one.value, str) else one
                for one in parse_instances(name, text, convention, to_base(unit)[1])
            ]
    return found


def _from_heading(sheet: Sheet, info: LaunchInfo) -> Iterator[Metric]:
    for kind, size in (("grid", sheet.grid and info.grid), ("block", sheet.block)):
        if size:
            yield Metric(f"launch__{kind}_size", math.prod(size))
            for axis, extent in zip("xyz", size, strict=True):
                unit = "block" if kind == "block" else ""
                yield Metric(f"launch__{kind}_dim_{axis}", extent, unit)
    for part, number in zip(("major", "minor"), sheet.capability or (), strict=False):
        yield Metric(f"device__attribute_compute_capability_{part}", number)


def _with_basis(launch: Launch) -> dict[str, Metric]:
    """Issue slots are per elapsed cycle if they disagree with the IPC per active cycle."""
    labels = LABELS["ComputeWorkloadAnalysis"]
    busy, ipc = launch.value(labels["Issue Slots Busy"]), launch.value(labels["Issued Ipc Active"])
    gap = 0 if busy is None or ipc is None else abs(busy / 100 * _SCHEDULERS_PER_SM - ipc)
    # Small values agree either way, but the spill counters came with the same release.
    is_recent = "derived__local_spilling_requests" in launch.metrics
    basis = "elapsed" if gap > _IPC_ROUNDING or is_recent else "active"
    renamed = (
        replace(m, name=m.name.replace(EITHER_BASIS, basis)) if EITHER_BASIS in m.name else m
        for m in launch.metrics.values()
    )
    return {metric.name: metric for metric in renamed}
