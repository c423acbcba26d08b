"""Find, in a new capture, the launch that does the job of the baseline's."""

from collections.abc import Iterator, Sequence

from ncu_mcp.capture.plan.aim import describe_shape, follows_other_shapes
from ncu_mcp.capture.plan.request import Request
from ncu_mcp.program.selection import role_of
from ncu_mcp.report.model import LaunchInfo, Report


def find_counterpart(
    launch: LaunchInfo, before: Report, after: Report, request: Request
) -> LaunchInfo | None:
    """None if the shapes have changed in a way that leaves it open."""
    later = [info for info in after.launches if info.rank == launch.rank] or after.launches
    if not (request.per_shape or request.kernel_id):
        return later[0]  # it was reached by counting, whatever its shape
    old, new = _shapes(_namesakes(launch, before)), _shapes(later)
    place, shape = old.index(_shape(launch)), _shape(launch)
    is_unmoved = new[place : place + 1] == [shape] or set(new) <= set(old)
    # An autotuner's candidates come in no order that tells which one it went on with.
    is_tuned = len(old) > 1 and (role_of(before, launch)[0] or not request.per_shape)
    if not (is_unmoved and shape in new):
        if len(new) != len(old) or is_tuned:
            return None
        shape = new[place]
    alike = [info for info in later if _shape(info) == shape]
    alike = [info for info in alike if info.signature == launch.signature] or alike
    return alike[-1 if request.kernel_id and follows_other_shapes(launch, before) else 0]


def doubts(
    launch: LaunchInfo, before: Report, after: Report, request: Request, found: LaunchInfo | None
) -> Iterator[str]:
    if not found:
        yield (
            f"Nothing was compared. The baseline's launch had {describe_shape(launch)}, and it "
            "isn't clear which launch has taken its place. Choose one as `after_launch` in "
            "`compare_reports`."
        )
    elif request.kernel_id and len(_shapes(after.launches)) > len(_shapes(before.launches)):
        yield (
            "This capture has shapes that the baseline lacks, and `ncu` counts each shape's "
            "launches. If your edit changed a shape, check that the two launches do the same job."
        )
    elif not (before.settings.options or request.kernel_id or request.launch_skip):
        yield (
            "The baseline doesn't record which of the kernel's launches it holds, so the first "
            "were captured. If it skipped some, give `launch_skip`."
        )


def _namesakes(launch: LaunchInfo, report: Report) -> list[LaunchInfo]:
    return [i for i in report.launches if (i.rank, i.kernel) == (launch.rank, launch.kernel)]


def _shape(launch: LaunchInfo) -> object:
    return launch.grid, launch.block


def _shapes(launches: Sequence[LaunchInfo]) -> list[object]:
    return list(dict.fromkeys(map(_shape, launches)))
