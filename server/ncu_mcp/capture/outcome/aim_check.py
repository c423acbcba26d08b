"""Check the launches that `ncu` captured against those that the trace or the survey chose."""

from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from ncu_mcp.capture.plan.aim import describe_shape
from ncu_mcp.program.kernels import SAME_SIZE, find_again, is_same_kernel
from ncu_mcp.program.program import Program, Ranked
from ncu_mcp.report.model import LaunchInfo, Report
from ncu_mcp.results.phrases import factor
from ncu_mcp.safe_text.quoting import code

# Base clocks are as low as 0.55 of a normal run's. `ncu` also flushes the caches, and starts its
# clock a little earlier.
_BASE_CLOCKS, _FIXED_COST_NS = 1.8, 5000
_GRAPH_NODE = (
    "This is a CUDA graph's node, measured by itself. whole_graphs=true measures the graph as one, "
    "with warm caches between nodes but no per-instruction metrics."
)


def find_aimed(aimed: Sequence[Ranked], report: Report) -> dict[Ranked, LaunchInfo]:
    found = {
        kernel: find_again(replace(kernel.launch, duration_ns=kernel.typical_ns), report.launches)
        for kernel in aimed
    }
    return {kernel: launch for kernel, launch in found.items() if launch}


def mismatches(
    program: Program, aimed: Sequence[Ranked], found: Mapping[Ranked, LaunchInfo], report: Report
) -> Iterator[str]:
    chooser = "trace" if program.report.trace else "survey"
    is_slowed = program.report.trace and report.settings.clock_control == "base"
    for kernel in aimed:
        wanted, got = kernel.launch, found.get(kernel)
        name = code(wanted.kernel, 80)
        if not got:
            other = next((info for info in report.launches if is_same_kernel(info, wanted)), None)
            instead = f", but that kernel had {describe_shape(other)}" if other else ""
            yield (
                f"The aim missed: the {chooser} chose {name} with {describe_shape(wanted)}, and "
                f"ncu captured no such launch{instead}. Launches can differ under ncu, as "
                "autotuners time things. To be sure, put an NVTX range around the steady work, "
                "and give `nvtx_range`."
            )
        elif kernel.typical_ns and got.duration_ns:
            longest = kernel.typical_ns * SAME_SIZE * (_BASE_CLOCKS if is_slowed else 1)
            if not kernel.typical_ns / SAME_SIZE <= got.duration_ns <= longest + _FIXED_COST_NS:
                yield (
                    f"Under ncu, {name} took {factor(got.duration_ns / kernel.typical_ns)} its "
                    f"time in the {chooser}, so its diagnosis may not apply. It may be a launch "
                    'with other data, or one that needs the warm caches of measure="realistic".'
                )
    if aimed and program.table.node[aimed[0].position]:
        yield _GRAPH_NODE
