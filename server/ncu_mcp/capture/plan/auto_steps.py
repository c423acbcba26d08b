"""The runs of which `auto` is made. Pure."""

from msgspec.structs import replace

from ncu_mcp.capture.plan.commands import Setting
from ncu_mcp.capture.plan.goals import Goal
from ncu_mcp.capture.plan.request import Request
from ncu_mcp.report.suffixes import REPORT_SUFFIX
from ncu_mcp.results.phrases import listed

# The first may be a warm-up, and a skip would miss a kernel that runs only once.
_LAUNCHES_OF_NAMED_KERNEL = 2
# Only `ncu` can apply these.
NCU_FILTERS = (
    *("launch_skip", "skip_before_match", "per_shape", "nvtx_exclude", "process_filter"),
    *("mps_clients", "communicator"),
)
SURVEY_MISSES = (
    "A survey sees only the first launches and no idle time, so it can miss the kernel that "
    "matters, or that none does."
)


def first_step(asked: Request, setting: Setting) -> Request:
    if asked.goal != "auto":
        return asked
    if asked.names_one_kernel:
        is_placed = asked.launch_skip or asked.kernel_id or asked.launch_count == 1
        count = 1 if is_placed else _LAUNCHES_OF_NAMED_KERNEL
        return step(replace(asked.as_diagnosis(), launch_count=count), "diagnosis")
    return survey_step(asked) if why_not_traced(asked, setting) else step(asked, "trace")


def why_not_traced(asked: Request, setting: Setting) -> str | None:
    given = [f"`{name}`" for name in NCU_FILTERS if getattr(asked, name)]
    if given or asked.nvtx_kind == "expression":
        cause = f"A trace can't apply {listed(given or ['an NVTX expression'], 'or')}."
    elif not setting.nsys:
        cause = setting.nsys_problem
    else:
        return None
    return f"{cause} `auto` therefore used a survey. {SURVEY_MISSES}"


def survey_step(asked: Request) -> Request:
    """It takes the caller's filters and none of their extras."""
    return replace(
        step(asked, "survey"),
        sections=(),
        metrics=(),
        import_source=None,
        source_folders=(),
        pm_sampling_interval=None,
        pm_sampling_buffer=None,
        warp_sampling_interval=None,
        warp_sampling_passes=None,
    )


def step(asked: Request, goal: Goal) -> Request:
    name = asked.name and f"{asked.name.removesuffix(REPORT_SUFFIX)}-{goal}"
    return replace(asked, goal=goal, name=name)
