"""From a request to the `nsys` command that traces it. Pure."""

from collections.abc import Iterator
from pathlib import Path

from ncu_mcp.capture.plan.commands import Plan, Setting, program_words, with_defaults
from ncu_mcp.capture.plan.notes import trace_notes
from ncu_mcp.capture.plan.request import Request

TABLE_SUFFIX, NSYS_SUFFIX = ".trace.npz", ".nsys-rep"
_TRADE_OFF = (
    "A trace times every launch and copy as the program normally runs, with no replay. It reads no "
    "counters, so it needs no permission, and can't say why a kernel is slow."
)


def make_trace_plan(asked: Request, setting: Setting, stem: Path) -> Plan:
    """Its command is the one to run by hand, which leaves nsys's own report at `stem`."""
    request = with_defaults(asked, setting)
    return Plan(
        request=request,
        argv=trace_command(request, setting, stem),
        companions=(),
        report=stem.with_name(stem.name + TABLE_SUFFIX),
        expected_passes=0,
        program_runs=1,
        trade_off=_TRADE_OFF,
        notes=tuple(trace_notes(request, setting.nsys is not None)),
    )


def trace_command(
    request: Request, setting: Setting, stem: Path, programs_tmpdir: str | None = None
) -> tuple[str, ...]:
    """With `programs_tmpdir`, nsys has the folder of `stem` for its own temporary files."""
    output = str(stem).replace("%", "%%")
    if request.launcher:
        output += f"-rank_%q{{{request.rank_env or setting.rank_env}}}"
    options = [*_options(request), f"--output={output}"]
    own: tuple[str, ...] = ()
    if programs_tmpdir:
        options.append(f"--env-var=TMPDIR={programs_tmpdir}")
        own = ("env", f"TMPDIR={stem.parent}") * bool(request.launcher)
    nsys = setting.nsys.path if setting.nsys else "nsys"
    return (*request.launcher, *own, nsys, "profile", *options, *program_words(request))


def _options(request: Request) -> Iterator[str]:
    yield from ("--trace=cuda,nvtx", "--sample=none", "--cpuctxsw=none", "--cuda-graph-trace=node")
    yield "--wait=primary"  # and not for a helper that the program leaves running
    if request.kill:  # we end the program ourselves, to give it time to save its work
        yield from (f"--duration={request.seconds_to_trace}", "--kill=none")
    if request.profiler_api:
        yield from ("--capture-range=cudaProfilerApi", "--capture-range-end=stop")
    if request.operators:
        yield "--pytorch=autograd-nvtx"
