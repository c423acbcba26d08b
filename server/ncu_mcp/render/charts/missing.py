"""What to say in place of a chart whose data the report lacks."""

from typing import Literal

from ncu_mcp.diagnose.sampling.timeline import KernelTimeline
from ncu_mcp.errors import NcuMcpError
from ncu_mcp.report import metrics as m
from ncu_mcp.results.diagnosis import Diagnosis

ChartKind = Literal["loads", "roofline", "stalls", "timeline"]

_TENSOR_ROOFLINE = "SpeedOfLight_HierarchicalTensorRooflineChart"


def why_missing(
    kind: ChartKind, diagnosis: Diagnosis, timeline: KernelTimeline | None
) -> NcuMcpError | None:
    """None if the chart can be drawn."""
    match kind:
        case "loads" if not diagnosis.loads:
            problem, remedy = "Unit loads were not measured", _goal("triage", m.SPEED_OF_LIGHT)
        case "stalls" if not diagnosis.stalls:
            problem, remedy = "Stalls were not measured", _goal("latency", m.WARP_STATES)
        case "roofline" if not diagnosis.roofline:
            problem, remedy = _no_roofline(diagnosis)
        case "timeline" if not timeline:
            problem = "Load over time was not measured"
            remedy = _goal("timeline", "PmSampling") + " Only the `.ncu-rep` holds the samples."
        case _:
            return None
    if any(caveat.id == "failed-capture" for caveat in diagnosis.caveats) and not diagnosis.loads:
        problem = "Not measured, because this launch's capture failed"
        remedy = "Run the diagnosis's next capture first."
    return NcuMcpError(f"{problem}.", remedy)


def _goal(goal: str, section: str) -> str:
    return f'Capture with `goal="{goal}"` (`--section {section}`).'


def _no_roofline(diagnosis: Diagnosis) -> tuple[str, str]:
    if any(load.unit == "tensor" and load.percent >= 1 for load in diagnosis.loads):
        return (
            "Tensor operations per DRAM byte were not measured",
            f"Capture with `{_TENSOR_ROOFLINE}` in `sections`.",
        )
    return (
        "Floating-point work per DRAM byte was not measured, or the kernel does none",
        f"If it does any, capture with `{m.ROOFLINE}` in `sections`.",
    )
