"""Why a capture's filters let no launch through, and the call that would reach one. Pure."""

import re
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from ncu_mcp.capture.checks.refusal import corrected_call
from ncu_mcp.capture.plan.options import kernel_filter
from ncu_mcp.capture.plan.request import Request
from ncu_mcp.errors import nearest
from ncu_mcp.safe_text import ncu_regex
from ncu_mcp.safe_text.quoting import code


def why_missed(request: Request, available: Sequence[str], had_children: bool) -> Iterator[str]:
    """`available` are the kernels that ran, in the form of the name that the filter reads."""
    id_name = ":".join((request.kernel_id or "").split(":")[2:-1])
    wanted = kernel_filter(request)[0] or id_name
    if not wanted or ncu_regex.passes(wanted, available):
        yield from _out_of_reach(request)
    elif guess := _nearest(request, wanted, available):
        yield f"No name matches the filter, which is case-sensitive. The nearest is {code(guess)}."
        yield corrected_call(_renamed(request, guess))
        return
    else:
        yield (
            "No name matches the filter. `kernel` must equal the bare function name; for a part "
            'of one, use `kernel_regex`. goal="auto" with no filter finds the top kernel.'
        )
    if had_children and not _has_skip(request):
        yield from follow_children(request)


def follow_children(request: Request) -> list[str]:
    return [
        "The program started child processes, which ncu was not following.",
        corrected_call(replace(request, processes="children")),
    ]


def _nearest(request: Request, wanted: str, available: Sequence[str]) -> str | None:
    typed = request.kernel or wanted
    if typed.startswith("regex:"):
        typed = ncu_regex.plain_text(typed.removeprefix("regex:")) or typed
    containing = (name for name in available if typed.casefold() in name.casefold())
    return next(containing, None) or nearest(typed[:200], available)


def _renamed(request: Request, name: str) -> Request:
    if request.kernel_regex:  # it stays a pattern, so that `auto` still surveys
        return replace(request, kernel_regex=re.escape(name))
    if request.kernel or not request.kernel_id:
        return replace(request, kernel=name, name_base=None)
    if ":" in name:  # which an id can't hold
        return replace(request, kernel=name, name_base=None, kernel_id=None)
    context, stream, *_, nth = request.kernel_id.split(":")
    return replace(request, kernel_id=f"{context}:{stream}:{name}:{nth}")


def _has_skip(request: Request) -> bool:
    return bool(request.launch_skip or request.skip_before_match)


def _out_of_reach(request: Request) -> Iterator[str]:
    """The name was right, so another filter is at fault."""
    if request.nvtx_range or request.nvtx_exclude:
        yield (
            "Check the NVTX filter: a range's name must match exactly, with its case, and a range "
            "in a domain is written `domain@name`."
        )
    if request.profiler_api:
        yield "Check that the program calls cudaProfilerStart before these launches."
    if request.kernel_id:
        yield "Check the context, the stream and the launch's number in `kernel_id`."
    if _has_skip(request):
        yield "The skip may be larger than the number of launches that match."
        yield corrected_call(replace(request, launch_skip=0, skip_before_match=None))
