"""Load a launch's PM-sampling timeline."""

from ncu_mcp.analysis.timeline import KernelTimeline, build_timeline, timeline_metrics
from ncu_mcp.store import OpenReport


def load_timeline(opened: OpenReport, index: int) -> KernelTimeline | None:
    """None if the launch has no samples of the units that the chart shows."""
    launch = opened.reader.launch(index)
    names = timeline_metrics(launch)
    return build_timeline(launch, opened.reader.timelines(index, names)) if names else None
