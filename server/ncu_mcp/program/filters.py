"""Narrow a report's launches to a kernel or an NVTX range."""

from collections.abc import Iterable, Sequence

from ncu_mcp.errors import NcuMcpError, nearest
from ncu_mcp.report.model import LaunchInfo, NvtxRange, Report
from ncu_mcp.safe_text.quoting import code

_NAMES_LISTED = 12


def filter_launches(
    report: Report, kernel: str | None = None, nvtx_range: str | None = None
) -> Sequence[LaunchInfo]:
    launches: Sequence[LaunchInfo] = report.launches
    if nvtx_range is not None:
        launches = _in_range(launches, nvtx_range)
    return launches if kernel is None else _of_kernel(launches, kernel)


def is_in_range(ranges: Iterable[NvtxRange], wanted: str) -> bool:
    name = wanted.removesuffix("/")
    return any(name in (r.name, f"{r.domain}@{r.name}") or wanted == r.name for r in ranges)


def _of_kernel(launches: Sequence[LaunchInfo], kernel: str) -> list[LaunchInfo]:
    exact = [info for info in launches if kernel in (info.kernel, info.signature, info.mangled)]
    part = kernel.removesuffix("…").casefold()
    matches = exact or [info for info in launches if part in info.signature.casefold()]
    if not matches:
        raise _not_found("kernel", kernel, [info.kernel for info in launches])
    return matches


def _in_range(launches: Sequence[LaunchInfo], wanted: str) -> list[LaunchInfo]:
    if matches := [info for info in launches if is_in_range(info.nvtx, wanted)]:
        return matches
    if names := [r.name for info in launches for r in info.nvtx]:
        raise _not_found("NVTX range", wanted, names)
    raise NcuMcpError(
        "This report records no NVTX ranges.",
        "Select by `kernel`, or capture again with `nvtx_range`.",
    )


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
