"""What makes a whole report less than it seems."""

from collections.abc import Iterator

from ncu_mcp.capture.plan.request import Request
from ncu_mcp.diagnose.profile import Profile
from ncu_mcp.program.kernels import has_generic_name
from ncu_mcp.program.limit import cut_short
from ncu_mcp.program.program import Program
from ncu_mcp.report.launchers import runs_python
from ncu_mcp.report.readers.base import Reader
from ncu_mcp.results.phrases import listed
from ncu_mcp.safe_text.quoting import code

_FIRST_TRIALS = 5  # what Triton takes just to estimate how long a candidate's launch is
_NAMES_LISTED = 3


def shortfalls(request: Request, asked: Request, reader: Reader) -> Iterator[str]:
    report = reader.report
    is_chosen = asked.goal == "auto" and not asked.names_one_kernel
    if cut := cut_short(report):
        yield cut
    program = Program.of(report)
    tuned = dict.fromkeys(program.table.kernels[its].kernel for its in program.tuning.unsettled)
    if tuned and not (request.per_shape or report.aimed_at or asked.baseline):
        names = listed(code(name, 80) for name in list(tuned)[:_NAMES_LISTED])
        yield (
            f"{names} ran with one block shape after another, as under an autotuner that hasn't "
            'chosen yet. goal="auto" finds the shape that the program goes on with.'
        )
    if any(map(has_generic_name, report.launches)):
        yield (
            "torch.compile gave its kernels generic names: tell them apart by launch, grid and "
            "block, or set TORCHINDUCTOR_UNIQUE_KERNEL_NAMES=1 in `env`."
        )
    is_own = not program.table.is_library.all()
    if request.imports_source and is_own and not reader.has_sources(0):
        yield (
            "No source was imported. Build with -lineinfo, and give `source_folders` if the files "
            "have moved since the build."
        )
    if not (is_chosen or asked.baseline) and _is_start_of_triton_kernel(asked, reader):
        yield (
            "These are a Triton kernel's first launches. If it is autotuned, they are only the "
            'first candidate\'s: goal="auto" with its name as `kernel_regex` finds the winner.'
        )


def _is_start_of_triton_kernel(asked: Request, reader: Reader) -> bool:
    window = asked.nvtx_range or asked.profiler_api or asked.skip_before_match
    is_placed = window or asked.kernel_id or asked.per_shape or asked.goal == "survey"
    reach = (asked.launch_skip or 0) + reader.report.launch_count
    if is_placed or reach > _FIRST_TRIALS or not runs_python(asked.command):
        return False
    profile = Profile(reader.launch(0), reader.code(0), False, reader.report.settings.program)
    return profile.toolchain.name == "triton"
