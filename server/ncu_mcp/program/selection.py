"""Choose the launch to analyse, and say why it was chosen."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from msgspec import Struct

from ncu_mcp.errors import NcuMcpError
from ncu_mcp.program.filters import filter_launches
from ncu_mcp.program.kernels import KernelGroup, group_of, identity
from ncu_mcp.program.limit import cut_short
from ncu_mcp.report.model import LaunchInfo, Report
from ncu_mcp.safe_text.quoting import code

if TYPE_CHECKING:
    from ncu_mcp.program.program import Program, Ranked


class Selection(Struct, frozen=True):
    launch: LaunchInfo
    why: str | None  # how the launch was chosen, when the caller didn't name it
    program: "Program | None" = None  # if the choice needed it
    traced_ns: float | None = None  # at its main size, as a trace's row can hold several

    @property
    def why_with_doubts(self) -> str | None:
        """For a reply that has no caveats of its own."""
        cut = cut_short(self.program.report) if self.program else None
        return " ".join(filter(None, (self.why, cut))) or None


def select_launch(
    report: Report,
    kernel: str | None = None,
    launch: int | None = None,
    nvtx_range: str | None = None,
) -> Selection:
    """Take `launch`, or else a typical launch of the matching kernel that costs the run most."""
    candidates = filter_launches(report, kernel, nvtx_range)
    if launch is not None:
        return Selection(_named_launch(report, launch, candidates), None)
    if len(report.launches) == 1 and not report.trace:
        return Selection(report.launches[0], None)
    program = _program_of(report)
    ranked = program.rank(program.within(kernel, nvtx_range))
    chosen = program.subject(ranked)
    why = " ".join(_reasons(program, ranked, chosen))
    return Selection(chosen.launch, why, program, chosen.typical_ns if report.trace else None)


def main_launch(launches: Sequence[LaunchInfo]) -> LaunchInfo:
    """The one that would be chosen if a report held no others."""
    return select_launch(Report(format="", launches=tuple(launches))).launch


def role_of(
    report: Report, launch: LaunchInfo, program: "Program | None" = None
) -> tuple[bool, bool]:
    """Whether its kernel is autotuned, and whether it runs only during start-up."""
    if len(set(map(identity, report.launches))) == 1:
        return False, False
    program = program or _program_of(report)
    (kernel,) = program.rank(program.among(group_of(report.launches, launch).launches))
    return kernel.is_tuned, kernel.is_start_up


def work_kernels(report: Report) -> list[KernelGroup]:
    """All but those that run only during start-up."""
    return [kernel.group for kernel in _program_of(report).rank() if not kernel.is_start_up]


def _program_of(report: Report) -> "Program":
    from ncu_mcp.program.program import Program  # its NumPy would delay a command's head start

    return Program.of(report)


def _reasons(program: "Program", ranked: Sequence["Ranked"], chosen: "Ranked") -> Iterator[str]:
    total_ns, count = chosen.group.total_ns, chosen.group.launch_count
    if program.report.aimed_at and len(ranked) > 1:
        yield "Of the kernels in this capture, this one costs the program most."
        return
    if len(ranked) > 1:
        longer = [k for k in ranked if (k.group.total_ns or 0) > (total_ns or 0)]
        if total_ns is None and chosen.launch.cycles:
            measure = "takes the most cycles"
        elif total_ns is None:
            measure = "is the first, and none has a duration"
        elif any(kernel.saveable_ns > chosen.saveable_ns for kernel in longer):
            measure = "takes the most time of those that a diagnosis could help"
        else:
            measure = "takes the most time" + " in the steady work" * bool(longer)
        yield f"Of {len(ranked)} kernels, this one {measure}."
    if chosen.number in program.tuning.fastest:
        yield "This is the fastest of the shapes that it was tried in."
    elif count > 1:
        yield f"This is a typical one of its {count:,} launches."
    elif len(ranked) == 1:
        yield "This is the kernel's only launch."
    untimed = [kernel for kernel in ranked if kernel.group.total_ns is None]
    if untimed and total_ns is not None:
        yield (
            f"That ranking is incomplete, as the duration is missing for {len(untimed)} of them "
            f"(see launch {untimed[0].launch.index})."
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
