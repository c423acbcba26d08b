"""The filter that reaches one launch of a report in another run of its program. Pure."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from ncu_mcp.capture.plan.options import PER_SHAPE, kernel_filter
from ncu_mcp.capture.plan.request import Request
from ncu_mcp.program.kernels import has_generic_name, identity
from ncu_mcp.program.selection import role_of
from ncu_mcp.report.model import UNNAMED_KERNEL, LaunchInfo, Report
from ncu_mcp.safe_text import ncu_regex

# With any of these, a skip counts only some of the program's launches.
_NARROWING = (
    "kernel-name",
    "nvtx-include",
    "nvtx-exclude",
    "profile-from-start",
    "launch-skip-before-match",
)
_NUMBERS = re.compile(r"\^?\(?(\d+(?:\|\d+)*)\)?\$?")
_NO_FILTER: dict[str, Any] = dict.fromkeys(
    ("kernel", "kernel_regex", "name_base", "kernel_id", "launch_skip")
)


def aim_at(
    launch: LaunchInfo,
    report: Report,
    *,
    launch_skip: int | None = None,
    repeats: int = 1,
    only_by_count: bool = False,
) -> dict[str, Any]:
    """The arguments that reach `launch`, and if they can, `repeats` launches from it on.

    `only_by_count` is for a capture that can't take `per_shape` or `skip_before_match`.
    """
    if launch.kernel == UNNAMED_KERNEL:
        return {"kernel": "KERNEL_NAME"}
    options = report.settings.options
    launches = [info for info in report.launches if info.rank == launch.rank]
    if "kernel-id" in options:
        return _NO_FILTER | _by_id(launch, report, repeats)
    if not only_by_count and _count_is_unsteady(launch, launches, report):
        return _NO_FILTER | _by_shape(launch, launches, options) | {"launch_count": 1}
    blank = _NO_FILTER | {"launch_count": repeats}
    if launch_skip is not None or launch.invocations > 1:
        # A summary's row stands for many launches: take the one after the warm-up.
        skip = 1 if launch_skip is None else launch_skip
        return blank | _instance(launch, launches) | {"launch_skip": skip or None}
    return blank | _by_count(launch, launches, options, only_by_count)


def by_position(launch: LaunchInfo, report: Report) -> dict[str, Any]:
    """The report's own filter, and a skip of all that came before `launch`."""
    launches = [info for info in report.launches if info.rank == launch.rank]
    return _NO_FILTER | _by_position(launch, launches, report.settings.options)


def with_name(request: Request, named: Request) -> Request:
    """The same place among the launches, but of the kernel that `named` asks for."""
    if not request.kernel_id:
        names = named.kernel, named.kernel_regex, named.name_base
        return replace(request, kernel=names[0], kernel_regex=names[1], name_base=names[2])
    context, stream, *_, nth = request.kernel_id.split(":")
    name, base = kernel_filter(named)
    kernel_id = f"{context}:{stream}:{name}:{nth}"
    return replace(request, kernel_id=kernel_id, name_base=None if base == "function" else base)


def with_count(request: Request, skip: int) -> Request:
    """The same kernel, after that many of its launches of any shape."""
    if request.kernel_id:
        name = ":".join(request.kernel_id.split(":")[2:-1])
        request = replace(request, kernel_id=None, kernel=name)
    return replace(request, launch_skip=skip or None)


def differ(launches: Sequence[LaunchInfo]) -> bool:
    return len({identity(info) for info in launches if info.rank == launches[0].rank}) > 1


def describe_shape(launch: LaunchInfo) -> str:
    return f"grid {launch.grid} and block {launch.block}"


def nth_pattern(numbers: Sequence[int]) -> str:
    return str(numbers[0]) if len(numbers) == 1 else f"^({'|'.join(map(str, numbers))})$"


def count(text: str | None) -> int:
    return int(text) if text and text.isdecimal() and len(text) < 16 else 0


def _earlier(launch: LaunchInfo, launches: Sequence[LaunchInfo]) -> Iterator[LaunchInfo]:
    return (info for info in launches if info.index < launch.index)


def _count_is_unsteady(launch: LaunchInfo, launches: Sequence[LaunchInfo], report: Report) -> bool:
    """An autotuner repeats each candidate for a set time, or not at all once it has a cache."""
    if report.settings.options.get("filter-mode") == PER_SHAPE:
        return True
    if has_generic_name(launch):  # torch.compile tunes these too, among others of the same name
        return len({identity(info) for info in launches if info.kernel == launch.kernel}) > 1
    is_tuned, _ = role_of(report, launch)
    return is_tuned


def _by_shape(
    launch: LaunchInfo, launches: Sequence[LaunchInfo], options: Mapping[str, str]
) -> dict[str, Any]:
    alike = sum(info.invocations for info in launches if identity(info) == identity(launch))
    was_per_shape = options.get("filter-mode") == PER_SHAPE
    skip = count(options.get("launch-skip")) if was_per_shape else min(1, alike - 1)
    own = _instance(launch, launches) if _matches_bare_names(options) else _same_filter(options)
    return own | {"per_shape": True, "launch_skip": skip or None}


def _by_count(
    launch: LaunchInfo,
    launches: Sequence[LaunchInfo],
    options: Mapping[str, str],
    only_by_count: bool,
) -> dict[str, Any]:
    skipped = count(options.get("launch-skip"))
    own = _instance(launch, launches)
    matching = _matching(own, launches)
    before = sum(i.invocations for i in _earlier(launch, launches) if i.signature in matching)
    # Other filter modes count per group, so the report's own positions say nothing.
    is_grouped = options.get("filter-mode", "global") != "global"
    if is_grouped or (_matches_bare_names(options) and not skipped):
        return own | {"launch_skip": skipped + before or None}
    if not only_by_count and not any(name in options for name in _NARROWING):
        return own | {"skip_before_match": skipped or None, "launch_skip": before or None}
    # The launches that the report left out are unknown, so only its own filter can count them.
    return _by_position(launch, launches, options)


def _by_position(
    launch: LaunchInfo, launches: Sequence[LaunchInfo], options: Mapping[str, str]
) -> dict[str, Any]:
    skip = count(options.get("launch-skip")) + len(list(_earlier(launch, launches)))
    return _same_filter(options) | {"launch_skip": skip}


def follows_other_shapes(launch: LaunchInfo, report: Report) -> bool:
    """An id can't skip them, so they are captured first."""
    return any(identity(info) != identity(launch) for info in _earlier_namesakes(launch, report))


def _earlier_namesakes(launch: LaunchInfo, report: Report) -> list[LaunchInfo]:
    """The launches before it that an id for its kernel would also match."""
    is_mangled = report.settings.options.get("kernel-name-base") == "mangled"
    return [
        info
        for info in _earlier(launch, report.launches)
        if (info.rank, info.kernel) == (launch.rank, launch.kernel)
        and (info.mangled == launch.mangled or not is_mangled)
    ]


def _by_id(launch: LaunchInfo, report: Report, repeats: int) -> dict[str, Any]:
    """`ncu` refuses a skip beside an id, so the id's last part has to do the counting."""
    options, earlier = report.settings.options, _earlier_namesakes(launch, report)
    parts = options["kernel-id"].split(":")
    context, stream, *named, given = parts + [""] * (4 - len(parts))
    name, base = launch.kernel, None
    if options.get("kernel-name-base") == "mangled" and launch.mangled:
        prefixes = filter(launch.mangled.startswith, re.findall(r"\w+", named[-1]))
        name, base = f"regex:^{max(prefixes, key=len, default=launch.mangled)}", "mangled"
    listed = _NUMBERS.fullmatch(given)
    numbers = list(map(count, listed[1].split("|"))) if listed else []
    if numbers and follows_other_shapes(launch, report):  # each has an nth launch of its own
        launch_count = len(earlier) + 1
    else:
        before = sum(identity(info) == identity(launch) for info in earlier)
        nth = sorted(numbers)[: before + 1][-1] if numbers else before + 1
        numbers, launch_count = list(range(nth, nth + repeats)), repeats
    kernel_id = f"{context}:{stream}:{name}:{nth_pattern(numbers)}"
    return {"kernel_id": kernel_id, "name_base": base, "launch_count": launch_count}


def _matches_bare_names(options: Mapping[str, str]) -> bool:
    """If so, a report that has one launch of a name was open to all of them."""
    return options.get("kernel-name-base", "function") == "function"


def _same_filter(options: Mapping[str, str]) -> dict[str, Any]:
    base = options.get("kernel-name-base")
    return {
        "kernel": options.get("kernel-name"),
        "name_base": base if base in ("demangled", "mangled") else None,
    }


def _instance(launch: LaunchInfo, launches: Sequence[LaunchInfo]) -> dict[str, Any]:
    """A filter that tells this template instance from the others of its name."""
    others = {info.signature for info in launches if info.kernel == launch.kernel} - {
        launch.signature
    }
    if not others or launch.kernel not in launch.signature:
        return {"kernel": launch.kernel}
    own = launch.signature[launch.signature.index(launch.kernel) :]
    # A lone identifier survives the ways in which tools differ when they demangle.
    for word in re.findall(r"[A-Za-z_]\w{3,}(?![\w…])", own):
        if not any(word in other for other in others):
            return {"kernel_regex": f"{re.escape(launch.kernel)}.*{word}", "name_base": "demangled"}
    ends = (match.end() for match in re.finditer(r"[,>)]", own))
    end = next((end for end in ends if not any(own[:end] in other for other in others)), None)
    return {"kernel": own[:end] if end else launch.kernel}


def _matching(own: Mapping[str, Any], launches: Sequence[LaunchInfo]) -> set[str]:
    """The signatures that a filter from `_instance` lets through."""
    text, base = kernel_filter(Request(command=("",), **own))
    if base != "demangled":
        return {info.signature for info in launches if info.kernel == own["kernel"]}
    return set(ncu_regex.passes(text or "", {info.signature for info in launches}))
