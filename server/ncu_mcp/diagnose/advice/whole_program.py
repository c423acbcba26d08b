"""Say first if a trace shows that kernels are not the problem."""

from ncu_mcp.program.program import Program
from ncu_mcp.program.summary import summarise_program
from ncu_mcp.report.model import Report
from ncu_mcp.results.phrases import BOUNDS, factor, percent

NEXT_STEP = "Call `import_report` for where the time goes, and for the usual cure."
CAPTURE_REASON = "To diagnose this kernel anyway, capture its counters."
DOUBT = "The trace measured the program's bound. Only the kernel's own limit is in doubt."


def other_bound(report: Report, program: Program | None) -> str | None:
    if not report.trace:
        return None
    program = program or Program.of(report)
    summary = summarise_program(program, program.rank())
    if not (summary.shares and summary.bound) or summary.bound == "kernels":
        return None
    return (
        f"Don't tune a kernel yet: the program is bound by {BOUNDS[summary.bound]}. Kernels run "
        f"for {percent(summary.shares.kernels)} of the time, so faster ones could gain at most "
        f"{factor(summary.shares.most_gain)}."
    )
