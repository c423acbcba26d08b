"""A table of metrics, or a table of instances for each."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from ncu_mcp.render import text
from ncu_mcp.render.text import paragraphs, table
from ncu_mcp.results.query import RANKED, InstanceRow, KeyedBy, MetricList, MetricRow, Missing
from ncu_mcp.safe_text.quoting import code

_HEADINGS: dict[KeyedBy | None, str] = {
    "opcode": "Opcode",
    "category": "Category",
    "pipeline": "Pipeline",
    "offset": "Offset in the kernel",
    "address": "Address",
    "time_ns": "ns since the first sample",
    "block_size": "Threads per block",
    "cluster_size": "Cluster size",
    "registers": "Registers per thread",
    "barriers": "Barriers",
    "shared_bytes": "Bytes of shared memory",
    "pass_group": "Pass group",
    "id": "Correlation id",
    "position": "Position",
}
_FEWEST_INSTANCES = 4  # below this, whole metrics are left out instead


def render_query_metrics(result: MetricList) -> str:
    if listed := [row for row in result.metrics if row.keyed_by]:
        return text.first_that_fits(_ever_fewer_instances(result, listed))
    return text.first_that_fits(_render(result, rows) for rows in text.fewer(len(result.metrics)))


def _render(result: MetricList, rows: int) -> str:
    shown = result.metrics[:rows]
    if result.report_id:
        listing = table(
            ("Metric", "Value", "Label"),
            ((code(r.metric, 160), _total(r), r.label or "") for r in shown),
        )
    else:
        listing = table(
            ("Metric", "Description"), ((code(r.metric, 160), code(r.label)) for r in shown)
        )
    more = result.match_count - len(shown)
    return paragraphs(
        _opening(result),
        result.cut_short,
        result.why_no_instances if shown else None,
        listing if shown else None,
        f"There {'is' if more == 1 else 'are'} {more:,} more. To see them, narrow the pattern, or "
        'raise `limit` with `format="json"`.' * (more > 0),
        "Instances are a metric's separate values, such as one for each opcode or instruction. To "
        "list them, call again with its name and `instances=true`."
        * any(row.instance_count > 1 for row in shown),
        _missing(result.missing) if result.missing else None,
        "Try a shorter part of the name." * (not shown and not result.missing),
    )


def _opening(result: MetricList) -> str:
    in_report = f"launch {result.launch} ({code(result.kernel, 60)})"
    where = in_report if result.report_id else f"chip {code(result.chip)}"
    return f"Found {text.count(result.match_count, 'match', 'matches')} in {where}."


def _total(row: MetricRow) -> str:
    if row.instance_count < 2:  # a lone instance repeats the total
        return _value(row, row.value)
    total = "no total" if row.value is None else _value(row, row.value)
    return f"{total} ({row.instance_count:,} instances)"


def _value(row: MetricRow, value: float | str | None) -> str:
    if value is None:
        return "not measured"
    return (
        code(value, 80)
        if isinstance(value, str)
        else text.metric_value(row.metric, value, row.unit)
    )


def _missing(missing: Missing) -> str:
    instead = f" Try {', '.join(map(code, missing.use_instead))}." * bool(missing.use_instead)
    return f"**{missing.status.replace('_', ' ')}**: {missing.message}{instead}"


def _ever_fewer_instances(result: MetricList, listed: Sequence[MetricRow]) -> Iterator[str]:
    for each in text.fewer(max(len(row.instances) for row in listed)):
        if each > _FEWEST_INSTANCES:
            yield _render_instances(result, listed, each)
    for count in text.fewer(len(listed)):
        yield _render_instances(result, listed[:count], _FEWEST_INSTANCES)


def _render_instances(result: MetricList, shown: Sequence[MetricRow], each: int) -> str:
    others = result.match_count - len(shown)
    return paragraphs(
        _opening(result),
        *(_instances(row, row.instances[:each], result.offset) for row in shown),
        "Give one metric's full name to see more of it at once." * (len(shown) > 1),
        f"This leaves out {text.count(others, 'other match', 'other matches')}. A call without "
        "`instances` lists them." * (others > 0),
    )


def _instances(row: MetricRow, page: Sequence[InstanceRow], offset: int) -> str:
    is_ranked = row.keyed_by in RANKED
    is_code = row.metric.endswith("_type")
    end = offset + len(page)
    rest = row.instance_count - end
    if not page:
        ending = f"`offset={offset}` is past the last one."
    elif is_ranked and page[-1].value == 0:  # zeros come last
        page = [one for one in page if one.value != 0]
        ending = "All the others are 0." if page or offset else "All of them are 0."
    else:
        ending = f"For the other {rest:,}, call again with `offset={end}`." * (rest > 0)
    # The totals of tables and timelines mean nothing, and a report often stores 0 for them.
    total = (
        f", with a total of {_value(row, row.value)}"
        if is_ranked and row.value and not is_code
        else ""
    )
    return paragraphs(
        f"{code(row.metric, 160)} has {text.count(row.instance_count, 'instance')}{total}."
        + " The values are codes, and not counts." * is_code
        + " The largest come first." * (is_ranked and len(page) > 1)
        + f" The first {offset:,} are skipped." * bool(offset and page)
        + " This file doesn't say what they belong to, but `--print-metric-instances details` "
        "would." * (row.keyed_by == "position"),
        (_ranked if is_ranked else _in_order)(row, page) if page else None,
        ending,
    )


def _ranked(row: MetricRow, page: Sequence[InstanceRow]) -> str:
    columns = {
        _HEADINGS[row.keyed_by]: [_key(row, one) for one in page],
        "Value": [_value(row, one.value) for one in page],
        "SASS": [code(one.sass, 60) if one.sass else "" for one in page],
        "Line": [code(f"{text.file_name(x.file)}:{x.line}", 60) if x.file else "" for x in page],
    }
    filled = {heading: cells for heading, cells in columns.items() if any(cells)}
    return table(list(filled), zip(*filled.values(), strict=True))


def _in_order(row: MetricRow, page: Sequence[InstanceRow]) -> str:
    """Neighbours with the same value share a row."""
    lines = []
    for (value, _), same in groupby(page, key=lambda one: (one.value, one.key is None)):
        keys = list(dict.fromkeys(_key(row, one) for one in same))
        is_a_range = len(keys) > 1 and row.keyed_by != "id"
        lines.append(
            (f"{keys[0]} to {keys[-1]}" if is_a_range else ", ".join(keys), _value(row, value))
        )
    return table((_HEADINGS[row.keyed_by], "Value"), lines)


def _key(row: MetricRow, one: InstanceRow) -> str:
    if isinstance(one.key, int):
        return hex(one.key) if row.keyed_by in ("offset", "address") else f"{one.key:,}"
    return "unknown" if one.key is None else code(one.key, 60)
