"""The working rules of a capture, and the mistakes in a call that `ncu` would not catch. Pure."""

import re
from collections.abc import Iterator

from ncu_mcp.capture.checks.refusal import Refusal
from ncu_mcp.capture.plan import goals
from ncu_mcp.capture.plan.passes import FULL_PASSES, expected_passes
from ncu_mcp.capture.plan.request import DEFAULT_TIMEOUT_S, Request
from ncu_mcp.errors import nearest
from ncu_mcp.nsight.ncu import Ncu
from ncu_mcp.report import launchers
from ncu_mcp.safe_text import ncu_regex
from ncu_mcp.safe_text.quoting import code

INVALID = "invalid-argument"
_REASON = "WHY THE FOCUSED GOALS FELL SHORT"
_MOST_REPLAYS = 10_000  # launches times passes: hours, for all but the smallest kernels
_LONGEST_TIMEOUT_S = 7 * 24 * 3600
_FILE_STEM = re.compile(r"\w[\w.+-]{0,99}")
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
_KERNEL_ID = re.compile(r"[^:]*:[^:]*:(?:regex:)?[^:]*:[^:]*")
_PATTERN_SYNTAX = re.compile(r"[*+?|^\\]")
_POSITIVE = ("warp_sampling_passes", "mps_clients", "trace_s")
_PROFILERS = ("ncu", "nsys", "nvprof", "compute-sanitizer")
ELSEWHERE = ("ssh", "docker", "podman", "kubectl", "sbatch")


def working_rules(request: Request, ncu: Ncu | None) -> Iterator[Refusal]:
    yield from _command(request)
    yield from _values(request)
    yield from _kernel_filter(request)
    yield from _focused_sections(request, ncu)
    yield from _filter_before_expanding(request)
    yield from _children_only_when_needed(request)
    yield from _stable_or_realistic(request)


def _command(request: Request) -> Iterator[Refusal]:
    example = ["PROGRAM", "ARGUMENT"]
    if not request.command or not request.command[0].strip():
        yield Refusal(INVALID, "`command` needs a program.", command=example)
    first, *rest = request.command
    if any("\0" in word for word in (*request.command, *request.launcher)):
        yield Refusal(INVALID, "A command can't hold a NUL.", command=example, launcher=())
    if _ASSIGNMENT.match(first):
        program = next((i for i, w in enumerate(rest) if not _ASSIGNMENT.match(w)), len(rest))
        moved = dict(word.split("=", 1) for word in (first, *rest[:program]))
        why = f"No shell is involved: move {', '.join(map(code, moved))} to `env`, with the values."
        yield Refusal(INVALID, why, command=rest[program:] or example, env={**request.env, **moved})
    name = launchers.program_name(first)
    if name in _PROFILERS:
        why = f"`command` is the program alone, without {name}: the ncu command is built for you."
        yield Refusal(INVALID, why, command=example)
    if name in ELSEWHERE:
        why = (
            f"ncu can't follow a program through {name}. Run the server where the program runs, "
            "as in `ssh HOST ncu-mcp serve`."
        )
        yield Refusal(INVALID, why, command=example)


def _values(request: Request) -> Iterator[Refusal]:
    if request.launch_count is not None and request.launch_count < 1:
        why = "Every capture has a launch limit, so `launch_count` must be at least 1."
        yield Refusal("filter-before-expanding", why, launch_count=1)
    lowest = {"launch_skip": 0, "skip_before_match": 0, "pm_sampling_buffer": 0}
    for name, least in (lowest | dict.fromkeys(_POSITIVE, 1)).items():
        if (value := getattr(request, name)) is not None and value < least:
            yield Refusal(INVALID, f"`{name}` must be at least {least}.", **{name: least})
    if request.pm_sampling_interval and request.pm_sampling_interval < 1000:
        why = (
            "`pm_sampling_interval` must be at least 1000 ns, or on Turing and A100 at least 20000 "
            "cycles. ncu would accept less and fail later."
        )
        yield Refusal(INVALID, why, pm_sampling_interval=20000)
    if not 0 <= (request.warp_sampling_interval or 0) <= 31:
        why = (
            "`warp_sampling_interval` must be from 0 to 31. N takes a sample every 2^(5+N) cycles."
        )
        yield Refusal(INVALID, why, warp_sampling_interval=0)
    if not 0 < request.timeout_s <= _LONGEST_TIMEOUT_S:
        why = "`timeout_s` must be more than 0, and at most a week."
        yield Refusal(INVALID, why, timeout_s=DEFAULT_TIMEOUT_S)
    if request.max_runs is not None and request.max_runs < (runs := request.program_runs):
        why = f"This capture runs the program about {runs} times, which is more than `max_runs`."
        why += " A realistic capture runs it once for each pass." * (request.measure == "realistic")
        yield Refusal(INVALID, why, max_runs=runs)
    if request.name is not None and not _FILE_STEM.fullmatch(request.name):
        why = "`name` is a plain file name, of letters, digits and `_.+-`; `out_dir` is its folder."
        stem = re.sub(r"[^\w+-]", "_", launchers.program_name(request.name))[:100].lstrip("+-")
        yield Refusal(INVALID, why, name=stem or None)
    if any(not name or "=" in name or "\0" in name + text for name, text in request.env.items()):
        yield Refusal(INVALID, "`env` maps names to values; a name has no `=`.", env={})
    if request.rank_env is not None and not request.rank_env.isidentifier():
        yield Refusal(INVALID, "`rank_env` is a variable's name.", rank_env="PMI_RANK")
    if any("," in folder for folder in request.source_folders):
        folders = ",".join(request.source_folders).split(",")
        yield Refusal(INVALID, "ncu splits `source_folders` at commas.", source_folders=folders)


def _kernel_filter(request: Request) -> Iterator[Refusal]:
    kernel = request.kernel or ""
    if kernel and request.kernel_regex:
        yield Refusal("conflict", "Give `kernel` or `kernel_regex`, not both.", kernel=None)
    is_regex = kernel.startswith("regex:")
    if not is_regex and not re.search("[<(]", kernel) and _PATTERN_SYNTAX.search(kernel):
        why = "`kernel` is an exact name; a pattern goes in `kernel_regex`."
        yield Refusal(INVALID, why, kernel=None, kernel_regex=_from_glob(kernel))
    pattern = kernel.removeprefix("regex:") if is_regex else request.kernel_regex
    for why, repaired in _pattern_faults(pattern or ""):
        yield Refusal(INVALID, why, kernel=None, kernel_regex=repaired)
    if request.kernel_id and not _KERNEL_ID.fullmatch(request.kernel_id):
        why = "`kernel_id` is context:stream:[regex:]name:nth, and its name can't hold `::`."
        yield Refusal(INVALID, why, kernel_id="::KERNEL_NAME:1")
    before, _, named = (request.kernel_id or "").partition(":regex:")
    name, _, nth = named.rpartition(":")
    for why, repaired in _pattern_faults(name):
        yield Refusal(INVALID, why, kernel_id=f"{before}:regex:{repaired}:{nth}")
    if request.kernel_id and request.launch_skip:
        why = "ncu takes no `launch_skip` beside `kernel_id`, whose last part picks the launch."
        yield Refusal("conflict", why, launch_skip=None)
    if request.per_shape and request.kills and request.reruns_program:
        why = "`kill` can't end a program that is run again for each pass with `per_shape`."
        yield Refusal("conflict", why, per_shape=False)
    if request.name_base and not request.names_kernel:
        yield Refusal("conflict", "`name_base` needs a kernel filter.", name_base=None)


def _pattern_faults(pattern: str) -> Iterator[tuple[str, str]]:
    """What is wrong with it, and the pattern that was probably meant."""
    if pattern and not ncu_regex.is_valid(pattern):
        guesses = (ncu_regex.without_pythons_syntax(pattern), _from_glob(pattern))
        why = (
            f"{code(pattern)} is not a regular expression in Perl's syntax, which ncu reads. It "
            "may match any part of a name."
        )
        yield why, next(filter(ncu_regex.is_valid, guesses), re.escape(pattern))
    if (plain := ncu_regex.with_plain_brackets(pattern)) != pattern:
        yield r"To ncu, `\<` and `\>` are the ends of a word. Write the brackets bare.", plain


def _focused_sections(request: Request, ncu: Ncu | None) -> Iterator[Refusal]:
    rule = "focused-sections"
    known = (ncu.sections if ncu else frozenset()) | goals.KNOWN_SECTIONS
    for section in request.sections:
        if section not in known:
            guesses = (nearest(part, known) for part in section[:200].split(","))
            others = [name for name in request.sections if name != section]
            why = f"There is no section {code(section)}; name each one exactly."
            yield Refusal(rule, why, sections=[*others, *filter(None, guesses)])
    if request.goal == "survey" and request.sections:
        yield Refusal(rule, "A survey only times kernels, and takes no sections.", goal="triage")
    if (request.reason or "").strip():
        return
    if request.goal == "full":
        why = (
            f"`full` replays each launch about {FULL_PASSES} times. It is for archiving, or "
            "for when `diagnosis` and the other goals fell short, so it needs a `reason`."
        )
        yield Refusal(rule, why, reason=_REASON)
    as_costly_as_full = expected_passes(request.goal, request.sections) >= FULL_PASSES
    if as_costly_as_full or any(name in ("regex:.*", "regex:.") for name in request.metrics):
        yield Refusal(rule, "This costs as much as `full`, so it needs a `reason`.", reason=_REASON)


def _filter_before_expanding(request: Request) -> Iterator[Refusal]:
    rule = "filter-before-expanding"
    if request.is_deep and request.goal != "auto" and not request.is_filtered:
        why = (
            "This capture replays each launch many times, and without a filter it would spend that "
            "on whichever kernel comes first. Choose launches with `kernel`, `kernel_regex`, "
            '`kernel_id`, `nvtx_range`, `launch_skip` or a small `launch_count`. goal="trace" '
            "lists the kernels' names."
        )
        if request.replays_ranges or request.whole_graphs:
            yield Refusal(rule, why, launch_skip=0)
        yield Refusal(rule, why, kernel="KERNEL_NAME", kernel_regex=None)
    passes = request.expected_passes
    if request.launch_limit * passes > _MOST_REPLAYS and not request.reason:
        why = (
            f"{request.launch_limit} launches at about {passes} passes each could take hours. "
            "Capture fewer, or give a `reason`."
        )
        yield Refusal(rule, why, launch_count=None)


def _children_only_when_needed(request: Request) -> Iterator[Refusal]:
    if request.processes == "single" and (request.process_filter or request.communicator):
        why = "`process_filter` and `communicator` are for several processes."
        yield Refusal("children-only-when-needed", why, processes=None)


def _stable_or_realistic(request: Request) -> Iterator[Refusal]:
    if request.measure != "realistic":
        return
    rule = "stable-or-realistic"
    if request.clocks in ("base", "boost"):
        why = "A realistic capture leaves the clocks free; locked clocks belong to a stable one."
        yield Refusal(rule, why, clocks=None)
    if not request.reruns_program:
        why = (
            "A realistic capture doesn't flush caches, so replay within one run would find them "
            "warmed by the pass before. It must rerun the program."
        )
        yield Refusal(rule, why, replay_mode="app-range" if request.replays_ranges else None)


def _from_glob(pattern: str) -> str:
    return re.sub(r"(?<![.\])\\])\*", ".*", pattern)
