"""Markdown for `collect_profile` and `capture_status`."""

import re
import shlex

from ncu_mcp.render import text
from ncu_mcp.render.markdown import program
from ncu_mcp.render.markdown.comparison import render_compare_reports
from ncu_mcp.render.text import bullets, duration, paragraphs, table
from ncu_mcp.results.capture import Capture, Surroundings
from ncu_mcp.results.comparison import Comparison
from ncu_mcp.results.phrases import LIMITERS, percent
from ncu_mcp.safe_text.quoting import block, code, shorten

_LONGEST_COMMAND = 2000
_PROGRAM_ROWS = 6
_HEADINGS = {
    "planned": "Plan for `{goal}` (nothing was run)",
    "queued": "Capture queued",
    "running": "Capture still running",
    "done": "Captured `{goal}`",
    "incomplete": "Captured `{goal}`, but not all of it",
    "cancelled": "Capture cancelled",
}


def render_collect_profile(result: Capture) -> str:
    return paragraphs(
        "# " + _heading(result),
        _job(result),
        _comparison(result.comparison) if result.comparison else _program(result),
        _changes(result),
        _diagnosis(result),
        bullets(result.warnings),
        _kernels(result),
        _next_step(result),
        _outcome(result),
        _steps(result),
        _plan(result),
        f"Program output:\n{block(result.program_output)}" if result.program_output else None,
    )


def render_capture_status(result: Capture) -> str:
    return render_collect_profile(result)


def _heading(result: Capture) -> str:
    if result.status == "done" and result.program and result.program.shares:
        return program.headline(result.program)
    return _HEADINGS[result.status].format(goal=result.goal)


def _comparison(comparison: Comparison) -> str:
    """One level down, under this reply's own heading."""
    return re.sub(r"(?m)^(#+ )", r"#\1", render_compare_reports(comparison))


def _program(result: Capture) -> str | None:
    if not (result.program and result.program.shares):
        return None
    stopped = "`auto` therefore stopped after the trace." if _stopped_at_trace(result) else None
    said = None if result.status == "done" else f"{program.headline(result.program)}."
    lead = program.lead(result.program, result.files.get("nsys_report"), is_ours=True)
    return " ".join(filter(None, (said, lead, stopped)))


def _stopped_at_trace(result: Capture) -> bool:
    return result.status == "done" and [step.goal for step in result.steps] == ["trace"]


def _changes(result: Capture) -> str | None:
    if not (result.changes and result.program) or result.comparison:
        return None
    whole = "the program's time" if result.program.shares else "the surveyed kernel time"
    rows = (f"{n}. {program.change(its)}" for n, its in enumerate(result.changes, 1))
    return f"## Changes, by the share of {whole} that they save\n" + "\n".join(rows)


def _diagnosis(result: Capture) -> str | None:
    if result.hypothesis and result.aimed:
        return f"## {code(result.aimed[0].kernel, 80)}\n{result.hypothesis}"
    if result.hypothesis and result.comparison:
        return f"## The next change\n{result.hypothesis}"
    return result.hypothesis


def _aimed(result: Capture) -> str:
    chooser = f"In the {result.steps[0].goal}"
    rows = (
        (
            code(its.kernel, 60),
            its.launch,
            percent(its.program_share),
            duration(its.chosen_ns),
            duration(its.captured_ns),
            LIMITERS[its.limiter],
        )
        for its in result.aimed
    )
    return table(("Kernel", "Launch", "Share", chooser, "Captured", "Limited by"), rows)


def _job(result: Capture) -> str | None:
    if not result.job_id:
        return None
    return (
        f"Progress after {result.seconds:.0f} s: {result.progress}. To wait for the result, call "
        f"`capture_status` with job_id {code(result.job_id)}. To stop the capture, add `cancel`."
    )


def _outcome(result: Capture) -> str | None:
    if not result.report_id:
        return None
    ranks = f" on {text.count(result.ranks, 'rank', 'ranks')}" if result.ranks else ""
    passes = (
        f", with {text.count(result.passes, 'pass', 'passes')} per launch" if result.passes else ""
    )
    launches = text.count(result.launch_count or 0, "launch", "launches")
    files = [f"{name}: {code(path, 300)}" for name, path in result.files.items()]
    return (
        f"Report {code(result.report_id)} holds {launches}{ranks}. "
        f"The capture took {result.seconds:.1f} s{passes}. It wrote these files:\n"
        + bullets([f"report: {code(result.report, 300)}", *files])
    )


def _steps(result: Capture) -> str | None:
    rows = [
        (
            " + ".join([step.goal, *step.added_sections]),
            step.passes or "-",
            code(step.report_id) + " (earlier capture, unchanged program)" * step.reused,
        )
        for step in result.steps
    ]
    return table(("Run", "Passes", "Report"), rows) if rows else None


def _kernels(result: Capture) -> str | None:
    if result.aimed:
        return _aimed(result)
    if result.comparison or not result.kernels:
        return None
    if result.program_kernels and result.launch is None:
        shown = result.program_kernels[:_PROGRAM_ROWS]
        rest = len(result.kernels) + result.kernels_left_out - len(shown)
        more = f"`import_report` lists the other {rest}." if rest else None
        return paragraphs(program.kernel_table(shown), more)
    rows = [
        (
            code(k.signature, 160) if k.signature else code(k.name, 80),
            k.launches,
            duration(k.total_ns),
        )
        for k in result.kernels
    ]
    rest = result.kernels_left_out
    return paragraphs(
        table(("Kernel", "Launches", "Total time"), rows),
        f"`import_report` lists the other {rest}." if rest else None,
    )


def _next_step(result: Capture) -> str | None:
    if not result.report_id:
        return None
    more = text.next_capture(result.next_capture) if result.next_capture else None
    if result.goal in ("trace", "survey", "auto") and result.launch is None:
        return None if result.comparison else more
    launch = f" and `launch={result.launch}`" if result.launch is not None else ""
    said = f"Next, call `diagnose` with report {code(result.report_id)}{launch}."
    if result.launch is not None:
        said += " After an edit, call `collect_profile` with that report as `baseline`."
    return paragraphs(said, more)


def _plan(result: Capture) -> str:
    # Once there is a report, its own launches and passes replace the estimate.
    facts = [_surroundings(result.surroundings), *[_cost(result)] * (not result.report_id)]
    commands = [shlex.join(argv) for argv in (*result.client_argvs[:1], result.argv)]
    if result.client_argvs:
        commands[0] += f" &  # started {text.count(len(result.client_argvs), 'time', 'times')}"
    shown = [shorten(command, _LONGEST_COMMAND) for command in commands]
    return paragraphs(
        "## The command" if result.status != "planned" else None,
        block("\n".join(shown), "sh"),
        'The command is cut short here. `format="json"` has all of it.'
        if shown != commands
        else None,
        bullets([*facts, result.trade_off, *result.notes]),
    )


def _cost(result: Capture) -> str:
    runs = {1: "once", 2: "twice"}.get(result.program_runs, f"about {result.program_runs} times")
    if not result.launch_limit:
        return f"The program runs {'at most ' * (result.program_runs > 1)}{runs}."
    launches = text.count(result.launch_limit, "launch", "launches")
    replays = (
        f"A launch takes about {result.expected_passes} passes (replays), where "
        f"`--set full` would take about {result.full_passes}."
        if result.expected_passes > 1
        else "A launch takes 1 pass, so nothing is replayed."
    )
    return f"The program runs {runs}, and ncu profiles up to {launches}. {replays}"


def _surroundings(where: Surroundings) -> str:
    folder = code(where.cwd, 300)
    program = (
        f"The program is {code(where.program, 300)}, and it runs in {folder}."
        if where.program
        else f"The program was not found on this machine. Its working folder is {folder}."
    )
    if where.gpus:
        return f"{program} Visible GPUs: {', '.join(code(gpu, 60) for gpu in where.gpus)}."
    return f"{program} " + (
        "Its GPUs can't be listed from here." if where.gpus is None else "No GPU is visible."
    )
