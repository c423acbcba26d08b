"""Whether a report holds only the start of a program's run."""

from collections import Counter

from ncu_mcp.report.model import Report

CUT_SHORT = "cut-short"  # the id of the caveat
# Someone who takes a few launches of a kernel that they named is not surveying the program.
_FEW = 10
_ROUND = 100


def launch_limit(report: Report) -> int | None:
    """The limit on launches at which a survey stopped, if it did."""
    if report.from_nsight_systems:
        return None
    options = report.settings.options
    count = max(Counter(info.rank for info in report.launches).values())
    if not options:  # an export doesn't say, but programs rarely end on a round number
        is_round = count % _ROUND == 0 and len({info.kernel for info in report.launches}) > _FEW
        return count if is_round else None
    name = options.get("kernel-name", "")
    is_aimed = "kernel-id" in options or (name and (not name.startswith("regex:") or count < _FEW))
    is_at_limit = options.get("launch-count") == str(count) and "filter-mode" not in options
    return count if is_at_limit and count > 1 and not is_aimed else None


def cut_short(report: Report) -> str | None:
    if not (limit := launch_limit(report)):
        return None
    how = "stopped at its limit of" if report.settings.options else "was probably cut short at"
    return (
        f"This survey {how} {limit:,} launches, so it may show only start-up and miss the "
        'kernel that matters. goal="trace" sees the whole run.'
    )
