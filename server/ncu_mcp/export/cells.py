"""A launch as the cells of `ncu`'s raw page, and how any value is spelt in a CSV file."""

from collections.abc import Iterable, Sequence
from functools import lru_cache

from ncu_mcp.report.model import Dim3, Launch, LaunchInfo, Metric, NvtxRange
from ncu_mcp.report.readers.text.csv_rows import guard
from ncu_mcp.report.readers.text.ncu_csv import PUSH_POP_COLUMN, START_END_COLUMN
from ncu_mcp.report.readers.text.sheet import DEFAULT_DOMAIN
from ncu_mcp.report.readers.text.spelling import OPCODES_COLUMN

Cell = int | float | str | None

_NO_ATTRIBUTES = ":none" * 6


def measured(launch: Launch) -> list[Metric]:
    """Without the lists of other metrics' names, which `ncu`'s raw page leaves out too."""
    return [m for m in launch.metrics.values() if not m.name.startswith(("breakdown:", "group:"))]


def heading_columns(infos: Sequence[LaunchInfo]) -> list[str]:
    """`ncu`'s leading columns, and two of ours where a report has summaries or ranks."""
    return [
        *("ID", "Process ID", "Process Name", "Host Name"),
        *((PUSH_POP_COLUMN, START_END_COLUMN) if any(info.nvtx for info in infos) else ()),
        *("Kernel Name", "Context", "Stream", "Block Size", "Grid Size", "Device", "CC"),
        *(("Invocations",) if any(info.invocations != 1 for info in infos) else ()),
        *(("Rank",) if any(info.rank is not None for info in infos) else ()),
    ]


def raw_cells(launch: Launch) -> dict[str, str]:
    """A row of the raw page by column. The process and host columns stay empty."""
    info = launch.info
    push_pop = _ranges(r for r in info.nvtx if r.kind == "push_pop")
    mix = "; ".join(f"{opcode}: {count}" for opcode, count in launch.opcodes.items())
    heading: dict[str, Cell] = {
        PUSH_POP_COLUMN: push_pop and f"0 {push_pop}",
        START_END_COLUMN: _ranges((r for r in info.nvtx if r.kind == "start_end"), "0:"),
        "Kernel Name": info.signature,
        "Context": launch.value("launch__context_id"),
        "Stream": launch.value("launch__stream_id"),
        "Block Size": shape(info.block),
        "Grid Size": shape(info.grid),
        "Device": launch.value("device__attribute_device_index"),
        "CC": capability(launch),
        "Invocations": info.invocations,
        "Rank": info.rank,
        OPCODES_COLUMN: f"({mix})" if mix else None,
    }
    cells = {m.name: "n/a" if m.value is None else csv_cell(m.value) for m in measured(launch)}
    return cells | {column: csv_cell(value) for column, value in heading.items()}


@lru_cache(maxsize=4096)  # most counters are the same from launch to launch
def csv_cell(value: Cell) -> str:
    """Full precision, in a form that no locale reads differently and no spreadsheet runs."""
    if value is None:
        return ""
    if isinstance(value, str):
        return guard(" ".join(value.splitlines()))
    if value == int(value) and abs(value) <= 2**64:
        return str(int(value))
    text = repr(value)
    # Three decimals would read as a thousands group.
    return f"{text}0" if text[-4:-3] == "." and text[-3:].isdigit() else text


def shape(size: Dim3 | None) -> str:
    return "({}, {}, {})".format(*size) if size else ""


def capability(launch: Launch) -> str:
    major, minor = (
        launch.value(f"device__attribute_compute_capability_{part}") for part in ("major", "minor")
    )
    return "" if major is None or minor is None else f"{major:.0f}.{minor:.0f}"


def _ranges(ranges: Iterable[NvtxRange], prefix: str = "") -> str:
    return "".join(
        f' "{prefix}{r.domain or DEFAULT_DOMAIN}:{r.name}{_NO_ATTRIBUTES}" ' for r in ranges
    )
