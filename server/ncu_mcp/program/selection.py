"""Choose the launch to analyse."""

from collections.abc import Sequence
from dataclasses import dataclass

from ncu_mcp.errors import NcuMcpError, nearest
from ncu_mcp.program.kernels import group_kernels, main_kernel
from ncu_mcp.program.timing_loops import typical_launch
from ncu_mcp.report.model import LaunchInfo, Report
from ncu_mcp.safe_text.quoting import code

_NAMES_LISTED = 12


@dataclass(frozen=True, slots=True)
class Selection:
    launch: LaunchInfo
    why: str | None  # how the launch was chosen, when the caller didn't name it


def select_launch(
    report: Report,
    kernel: str | None = None,
    launch: int | None = None,
    nvtx_range: str | None = None,
) -> Selection:
    """Take `launch`, or else a typical launch of the matching kernel with the most total time."""
    candidates = filter_launches(report, kernel, nvtx_range)
    if launch is not None:
        return Selection(_named_launch(report, launch, candidates), None)
    groups = group_kernels(candidates)
    chosen = main_kernel(groups)
    info = typical_launch(chosen, report.launches)
    if len(report.launches) == 1:
        return Selection(info, None)
    count = chosen.launch_count
    typical = f"This is a typical one of its {count:,} launches." * (count > 1)
    if len(groups) == 1:
        return Selection(info, typical or "This is the kernel's only launch.")
    aside = "" if chosen is groups[0] else ", initialisation aside"
    measure = (
        "is the first, and none has a duration"
        if chosen.total_ns is None
        else f"takes the most time{aside}"
    )
    why = f"Of {len(groups)} kernels, this one {measure}. {typical}".rstrip()
    untimed = [group for group in groups if group.total_ns is None]
    if untimed and chosen.total_ns is not None:
        why += (
            f" That ranking is incomplete, as the duration is missing for {len(untimed)} of them "
            f"(see launch {untimed[0].typical.index})."
        )
    return Selection(info, why)


def filter_launches(
    report: Report, kernel: str | None = None, nvtx_range: str | None = None
) -> Sequence[LaunchInfo]:
    launches: Sequence[LaunchInfo] = report.launches
    if nvtx_range is not None:
        launches = _in_range(launches, nvtx_range)
    return launches if kernel is None else _of_kernel(launches, kernel)


def _of_kernel(launches: Sequence[LaunchInfo], kernel: str) -> list[LaunchInfo]:
    exact = [info for info in launches if kernel in (info.kernel, info.signature, info.mangled)]
    part = kernel.removesuffix("…").casefold()
    matches = exact or [info for info in launches if part in info.signature.casefold()]
    if not matches:
        raise _not_found("kernel", kernel, [info.kernel for info in launches])
    return matches


def _in_range(launches: Sequence[LaunchInfo], wanted: str) -> list[LaunchInfo]:
    name = wanted.removesuffix("/")
    matches = [
        info
        for info in launches
        if any(name in (r.name, f"{r.domain}@{r.name}") or wanted == r.name for r in info.nvtx)
    ]
    if matches:
        return matches
    if names := [r.name for info in launches for r in info.nvtx]:
        raise _not_found("NVTX range", wanted, names)
    raise NcuMcpError(
        "This report records no NVTX ranges.",
        "Select by `kernel`, or capture again with `nvtx_range`.",
    )


def _named_launch(report: Report, launch: int, candidates: Sequence[LaunchInfo]) -> LaunchInfo:
    count = len(report.launches)
    if not 0 <= launch < count:
        raise NcuMcpError(
            f"There is no launch {launch}: this report has {count}.",
            f"Choose from 0 to {count - 1}, or leave `launch` out.",
        )
    if all(info.index != launch for info in candidates):
        raise NcuMcpError(
            f"Launch {launch} is {code(report.launches[launch].kernel, 80)}, outside the filter.",
            f"`launch` counts every launch; the first match is {candidates[0].index}.",
        )
    return report.launches[launch]


def _not_found(what: str, wanted: str, names: Sequence[str]) -> NcuMcpError:
    distinct = list(dict.fromkeys(names))
    listed = ", ".join(code(name, 80) for name in distinct[:_NAMES_LISTED])
    more = len(distinct) - _NAMES_LISTED
    guess = nearest(wanted[:200], distinct)
    return NcuMcpError(
        f"No {what} in this report matches {code(wanted, 80)}.",
        (f"Did you mean {code(guess, 80)}? " if guess else "")
        + f"It has: {listed}"
        + (f" and {more} more (see import_report)." if more > 0 else "."),
    )
