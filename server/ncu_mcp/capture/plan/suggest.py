"""The smallest capture that would tell more about one launch of a report. Pure."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace
from pydantic import JsonValue

from ncu_mcp.capture.plan import goals
from ncu_mcp.capture.plan.aim import aim_at, count, describe_shape
from ncu_mcp.capture.plan.aim_from_trace import aim_from_trace
from ncu_mcp.capture.plan.commands import Setting
from ncu_mcp.capture.plan.options import capture_options
from ncu_mcp.capture.plan.request import Request
from ncu_mcp.capture.plan.tracing import trace_command
from ncu_mcp.program.program import Program
from ncu_mcp.report.metrics import SOURCE_COUNTERS
from ncu_mcp.report.model import LaunchInfo, Report
from ncu_mcp.results.base import NextCapture
from ncu_mcp.safe_text.privacy import HIDDEN, hide_secrets_in

PLACEHOLDER = "./your_program"
# The same in every version, so a command for people to read can leave them out.
_DEFAULTS = (("--cache-control", "all"), ("--replay-mode", "kernel"))
_FILTERS = ("kernel-name", "kernel-id", "nvtx-include", "nvtx-exclude", "target-processes-filter")
_OFF = ("0", "no", "off", "false")


def suggest_capture(
    report: Report,
    launch: LaunchInfo,
    sections: Sequence[str],
    reason: str,
    *,
    realistic: bool = False,
    import_source: bool = False,
    launch_skip: int | None = None,
    launch_count: int = 1,
    extra: Mapping[str, JsonValue] | None = None,
    program: Program | None = None,
) -> NextCapture:
    """`arguments` has no `command`: the one in a report is shown, and never offered to be run."""
    if _has_hidden(report.settings.options.get(name, "") for name in _FILTERS):
        reason += " Add your own filters, which hold a host's name or address and aren't shown."
    if _has_hidden(report.settings.program):
        reason += f" Put your own command in place of `{PLACEHOLDER}`."
    if launch.rank is not None:
        reason += " Keep your `launcher`."
    request = request_for(
        report,
        launch,
        sections,
        realistic=realistic,
        import_source=import_source,
        launch_skip=launch_skip,
        launch_count=launch_count,
        extra=extra,
        program=program,
    )
    return as_next_capture(request, reason, launch)


def request_for(
    report: Report,
    launch: LaunchInfo,
    sections: Sequence[str],
    *,
    realistic: bool = False,
    import_source: bool = False,
    launch_skip: int | None = None,
    launch_count: int = 1,
    extra: Mapping[str, JsonValue] | None = None,
    program: Program | None = None,
) -> Request:
    if _has_hidden(report.settings.options.get(name, "") for name in _FILTERS):
        report = replace(report, settings=replace(report.settings, options={}))
    if report.settings.replay_mode in ("range", "app-range"):  # a range has no code of its own
        sections = [section for section in sections if section != SOURCE_COUNTERS]
    arguments = cover(sections, import_source) | _window(report.settings.options)
    arguments |= {"launch_count": launch_count} | _conditions(report, realistic) | dict(extra or {})
    command = () if _has_hidden(report.settings.program) else report.settings.program
    request = Request(command=command or (PLACEHOLDER,), **arguments)
    if report.trace:
        return _from_trace(report, launch, request, program)
    aim = aim_at(
        launch,
        report,
        launch_skip=launch_skip,
        repeats=launch_count,
        only_by_count=request.only_by_count,
    )
    request = replace(request, **aim)
    if request.replays_ranges:
        request = replace(request, kernel=None, kernel_regex=None, import_source=None)
    return request


def _from_trace(
    report: Report, launch: LaunchInfo, request: Request, program: Program | None
) -> Request:
    program = program or Program.of(report)
    aimed = aim_from_trace(program, program.rank(program.among([launch])), request).request
    return replace(aimed, kill=program.is_cut or None)


def as_next_capture(request: Request, reason: str, launch: LaunchInfo | None = None) -> NextCapture:
    """`launch` is the one that `request` is aimed at."""
    call = {"goal": request.goal} | request.arguments()
    del call["command"]
    if request.goal == "trace" or (request.goal == "auto" and request.trace_s):
        argv = trace_command(replace(request, launcher=()), Setting(ncu=None), Path("next"))
    else:
        by_hand = replace(request, goal="survey") if request.goal == "auto" else request
        options = [option for option in capture_options(by_hand) if option not in _DEFAULTS]
        words = (word for option in options for word in option)
        argv = ("ncu", *words, "-o", "next_%i.ncu-rep", *request.command)
    if request.env:
        reason += " Keep your `env`."
    if request.launcher:
        reason += (
            f" To run it by hand, put your launcher before `{argv[0]}` and the rank in the file "
            "name."
        )
    if launch and (request.per_shape or (request.kernel_id and request.launch_limit > 1)):
        shape = describe_shape(launch)
        reason += f" It may capture other launches too: diagnose the one with {shape}."
    return NextCapture(reason=reason, argv=list(hide_secrets_in(argv)), arguments=call)


def _has_hidden(words: Iterable[str]) -> bool:
    return any(HIDDEN in word for word in words)


def cover(sections: Sequence[str], import_source: bool = False) -> dict[str, Any]:
    """The largest goal within `sections` and triage's, and what it leaves over."""
    wanted = dict.fromkeys((*goals.TRIAGE, *sections))
    fitting = [goal for goal, its in goals.SECTIONS.items() if set(its) <= set(wanted)]
    goal = max(fitting, key=lambda name: len(goals.SECTIONS[name]))
    rest = [section for section in wanted if section not in goals.SECTIONS[goal]]
    asks_source = import_source and goal not in ("diagnosis", "source")
    return {"goal": goal, "sections": rest, "import_source": asks_source or None}


def _window(options: Mapping[str, str]) -> dict[str, Any]:
    """The report's options that decide which part of the program is seen at all."""
    include = options.get("nvtx-include")
    is_plain = not include or (include.endswith("/") and include[:-1].isidentifier())
    return {
        "nvtx_range": include,
        "nvtx_kind": None if is_plain else "expression",
        "nvtx_exclude": options.get("nvtx-exclude"),
        "nvtx_scope": options.get("nvtx-push-pop-scope") if include else None,
        "profiler_api": options.get("profile-from-start") in _OFF,
        "skip_before_match": count(options.get("launch-skip-before-match")) or None,
        "processes": "children" if options.get("target-processes") == "all" else None,
        "process_filter": options.get("target-processes-filter"),
    }


def _conditions(report: Report, realistic: bool) -> dict[str, Any]:
    """Keep the report's clocks and replay mode: they may be all that works there."""
    settings = report.settings
    kept: dict[str, Any] = {"kill": settings.options.get("kill", "no") not in _OFF or None}
    if settings.replay_mode in ("range", "app-range"):
        kept |= {"replay_mode": settings.replay_mode}
        kept |= {"profiler_api": "nvtx-include" not in settings.options}
    if realistic:
        return kept | {"measure": "realistic"}
    if settings.replay_mode == "application":
        kept |= {"replay_mode": "application"}
    if settings.clock_control in ("none", "boost"):
        kept |= {"clocks": settings.clock_control}
    return kept
