"""A request as `ncu` options. Pure."""

import re
from collections.abc import Iterator

from ncu_mcp.capture.plan import goals
from ncu_mcp.capture.plan.request import NameBase, Request
from ncu_mcp.safe_text import ncu_regex

Option = tuple[str, ...]  # a flag, and its value if it takes one

# Collectives wait for their peers, which ncu holds back while it replays one rank's kernel.
NOT_COLLECTIVES = "^(?!nccl|nvshmem)"
PER_SHAPE = "per-launch-config"
_SIGNATURE_TEXT = re.compile(r"[<(: ]")
_NVTX_SPECIAL = re.compile(r"[@,\[\]/*+]")
# A report joins repeated expressions with commas; a push/pop one ends in `/` or `]`.
_NVTX_SEPARATOR = re.compile(r"(?<=[^\\][/\]]),")


def capture_options(request: Request) -> list[Option]:
    """What to collect, from which launches, and how; under the newest version's names."""
    return [*_collection(request), *_filters(request), *_conditions(request)]


def as_recorded(request: Request) -> dict[str, str]:
    """The options in the form that a report's `CaptureSettings.options` has."""
    recorded: dict[str, list[str]] = {}
    for flag, *value in capture_options(request):
        recorded.setdefault(flag.removeprefix("--"), []).extend(value)
    return {name: ",".join(values) for name, values in recorded.items()}


def kernel_filter(request: Request) -> tuple[str | None, NameBase]:
    """The value of `--kernel-name`, and the form of the name that it is compared with."""
    kernel, base = request.kernel, request.name_base
    if request.kernel_regex:
        kernel = f"regex:{request.kernel_regex}"
    if not kernel:
        return f"regex:{NOT_COLLECTIVES}" if skips_collectives(
            request
        ) else None, base or "function"
    if kernel.startswith("regex:"):
        has_signature = re.search("[<(]|::", ncu_regex.plain_text(kernel.removeprefix("regex:")))
        return kernel, base or ("demangled" if has_signature else "function")
    if base is None and kernel.startswith("_Z"):
        return kernel, "mangled"
    if base == "demangled" or (base is None and _SIGNATURE_TEXT.search(kernel)):
        return f"regex:{_signature_pattern(kernel)}", "demangled"
    return kernel, base or "function"


def skips_collectives(request: Request) -> bool:
    chosen = request.names_kernel or request.communicator or request.whole_graphs
    return request.has_ranks and not chosen and not request.replays_ranges


def nvtx_expressions(request: Request) -> list[str]:
    """`name/` is a push/pop range and `name` a start/end range; by default, ask for either."""
    text = request.nvtx_range
    if not text:
        return []
    if request.nvtx_kind == "expression":
        return _NVTX_SEPARATOR.split(text)
    domain, at, name = text.removesuffix("/").partition("@")
    escaped = at.join(_NVTX_SPECIAL.sub(r"\\\g<0>", part) for part in (domain, name))
    if request.nvtx_kind == "start_end":
        return [escaped]
    if request.nvtx_kind == "push_pop" or text.endswith("/"):
        return [f"{escaped}/"]
    return [f"{escaped}/", escaped]


def _signature_pattern(text: str) -> str:
    """Match a part of a demangled name, however it spaces and casts its template arguments."""
    tokens = re.findall(r"\w+|\S", text.removesuffix("…").removesuffix("..."))
    parts = [rf"(\([\w ]+\))?{token}" if token.isdigit() else re.escape(token) for token in tokens]
    return r"\b" * tokens[0].isidentifier() + " ?".join(parts) if tokens else ""


def _collection(request: Request) -> Iterator[Option]:
    if request.goal == "full":
        yield "--set", "full"
    for section in request.all_sections:
        yield "--section", section
    metrics = (*goals.METRICS.get(request.goal, ()), *request.metrics)
    if metrics:
        yield "--metrics", ",".join(dict.fromkeys(metrics))
    if request.imports_source:
        yield "--import-source", "yes"
    if request.source_folders:
        yield "--source-folders", ",".join(request.source_folders)
    yield from _given(
        ("--pm-sampling-interval", request.pm_sampling_interval),
        ("--pm-sampling-buffer-size", request.pm_sampling_buffer),
        ("--warp-sampling-interval", request.warp_sampling_interval),
        ("--warp-sampling-max-passes", request.warp_sampling_passes),
    )


def _filters(request: Request) -> Iterator[Option]:
    kernel, base = kernel_filter(request)
    yield from _given(
        ("--kernel-name-base", None if base == "function" else base),
        ("--kernel-name", kernel),
        ("--kernel-id", request.kernel_id),
    )
    if request.nvtx_range or request.nvtx_exclude:
        yield ("--nvtx",)
    for expression in nvtx_expressions(request):
        yield "--nvtx-include", expression
    for expression in filter(None, _NVTX_SEPARATOR.split(request.nvtx_exclude or "")):
        yield "--nvtx-exclude", expression
    if request.nvtx_scope == "process":
        yield "--nvtx-push-pop-scope", "process"
    # Range replay takes cudaProfilerStart and Stop as its range, and refuses this option.
    if request.profiler_api and not request.replays_ranges:
        yield "--profile-from-start", "off"
    yield from _given(
        ("--launch-skip-before-match", request.skip_before_match or None),
        ("--launch-skip", request.launch_skip or None),
        ("--launch-count", request.launch_limit),
    )
    if request.per_shape:
        yield "--filter-mode", PER_SHAPE
    elif request.kill:  # with a count for each shape, it is for us to tell when all have come
        yield "--kill", "yes"
    yield "--target-processes", "all" if request.follows_children else "application-only"
    yield from _given(("--target-processes-filter", request.process_filter))


def _conditions(request: Request) -> Iterator[Option]:
    yield "--cache-control", "none" if request.measure == "realistic" else "all"
    yield "--clock-control", request.clock_control
    yield "--replay-mode", request.replay
    if request.whole_graphs:
        yield "--graph-profiling", "graph"


def _given(*options: tuple[str, object]) -> Iterator[Option]:
    return ((flag, str(value)) for flag, value in options if value is not None)
