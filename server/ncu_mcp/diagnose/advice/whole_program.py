"""Say first if a trace shows that kernels are not the problem."""

from typing import TYPE_CHECKING

from ncu_mcp.results.phrases import BOUNDS, factor, percent

if TYPE_CHECKING:
    from ncu_mcp.program.program import Program

NEXT_STEP = "Call `import_report` for where the time goes, and for the usual cure."


def other_bound(program: "Program | None") -> str | None:
    if not (program and program.report.trace):
        return None
    from ncu_mcp.program.summary import summarise_program  # it needs NumPy

    summary = summarise_program(program, program.rank())
    if not (summary.shares and summary.bound) or summary.bound == "kernels":
        return None
    return (
        f"Don't tune a kernel yet: the program is bound by {BOUNDS[summary.bound]}. Kernels run "
        f"for {percent(summary.shares.kernels)} of the time, so faster ones could gain at most "
        f"{factor(summary.shares.most_gain)}."
    )
