"""The answers that one page shows."""

from msgspec import Struct

from ncu_mcp.diagnose.sampling.timeline import KernelTimeline
from ncu_mcp.render.html.source_diff import SourceDiff
from ncu_mcp.results.comparison import Comparison
from ncu_mcp.results.diagnosis import Diagnosis
from ncu_mcp.results.inspection import Inspection
from ncu_mcp.results.overview import KernelSummary, Overview
from ncu_mcp.results.source import SourceMap


class Code(Struct, frozen=True):
    sass: Inspection
    mix: Inspection


class Changes(Struct, frozen=True):
    """What a comparison needs besides, to show the change in the code."""

    earlier: Code
    source: SourceDiff


class Contents(Struct, frozen=True):
    diagnosis: Diagnosis
    source: SourceMap  # ranked by time
    code: Code
    memory: Inspection
    timeline: KernelTimeline | None
    overview: Overview
    traced: Overview | None  # the trace from which the capture was aimed
    traced_kernel: KernelSummary | None  # the page's kernel in it
    comparison: Comparison | None
    changes: Changes | None
