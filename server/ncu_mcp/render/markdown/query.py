"""A table of metrics."""

from ncu_mcp.quoting import code
from ncu_mcp.render import text
from ncu_mcp.render.text import paragraphs, table
from ncu_mcp.results.query import MetricList, MetricRow, Missing


def render_query_metrics(result: MetricList) -> str:
    return text.first_that_fits(_render(result, rows) for rows in text.fewer(len(result.metrics)))


def _render(result: MetricList, rows: int) -> str:
    shown = result.metrics[:rows]
    if result.report_id:
        where = f"launch {result.launch} ({code(result.kernel, 60)})"
        listing = table(
            ("Metric", "Value", "Label"),
            ((code(r.metric, 160), _value(r), r.label or "") for r in shown),
        )
    else:
        where = f"chip {code(result.chip)}"
        listing = table(
            ("Metric", "Description"), ((code(r.metric, 160), code(r.label)) for r in shown)
        )
    more = result.match_count - len(shown)
    return paragraphs(
        f"{text.count(result.match_count, 'match', 'matches')} in {where}.",
        listing if shown else None,
        f'{more:,} more: narrow the pattern, or raise `limit` with `format="json"`.' * (more > 0),
        _missing(result.missing) if result.missing else None,
        "Try a shorter part of the name." * (not shown and not result.missing),
    )


def _value(row: MetricRow) -> str:
    if row.value is None:
        return "not measured"
    return (
        code(row.value, 80)
        if isinstance(row.value, str)
        else text.metric_value(row.metric, row.value, row.unit)
    )


def _missing(missing: Missing) -> str:
    instead = f" Try {', '.join(map(code, missing.use_instead))}." * bool(missing.use_instead)
    return f"**{missing.status.replace('_', ' ')}**: {missing.message}{instead}"
