"""Find a kernel's counterpart in another report, even if it was renamed."""

from difflib import SequenceMatcher

from ncu_mcp.analysis.kernels import KernelGroup, group_kernels
from ncu_mcp.errors import NcuMcpError
from ncu_mcp.model import LaunchInfo, Report
from ncu_mcp.quoting import code

# A prefix or suffix such as `opt_` or `_v2` keeps two names at least this alike.
_SIMILAR = 0.6
# The best match must lead the next by this much to be more than a guess.
_CLEAR_LEAD = 0.05
_NAMES_LISTED = 10


def counterpart(launch: LaunchInfo, own: Report, other: Report) -> tuple[LaunchInfo, str]:
    """Return the launch in `other` that corresponds to `launch`, and how it was matched."""
    group, how = _matching_kernel(launch, own, other)
    return same_shape(launch, group), how


def same_shape(launch: LaunchInfo, group: KernelGroup) -> LaunchInfo:
    """The group's typical launch with that grid and block, or else its typical launch."""
    alike = (c for c in group.configurations if (c.grid, c.block) == (launch.grid, launch.block))
    configuration = next(alike, None)
    return configuration.typical if configuration else group.typical


def _matching_kernel(launch: LaunchInfo, own: Report, other: Report) -> tuple[KernelGroup, str]:
    groups = group_kernels(other.launches)
    for group in groups:
        if group.signature == launch.signature:
            return group, "by name"
    ours = {info.signature for info in own.launches}
    # A kernel that both reports have is not what this one was renamed to.
    new = [group for group in groups if group.signature not in ours and not group.is_setup]
    named = [group for group in new if group.name == launch.kernel]
    if len(named) == 1:
        return named[0], "by name; the signatures differ"
    if len(new) == 1 and len(ours - {group.signature for group in groups}) == 1:
        return new[0], "as the only kernel whose name differs"
    if similar := _most_similar(launch, named or new, by_signature=bool(named)):
        return similar, "by a similar name"
    if len(new) == 1:
        return new[0], "as the only new kernel; check that it is the right one"
    names = ", ".join(
        f"{code(g.name, 60)} (launch {g.typical.index})" for g in groups[:_NAMES_LISTED]
    )
    raise NcuMcpError(
        f"No kernel in the other report clearly corresponds to {code(launch.kernel, 80)}.",
        f"Give both `before_launch` and `after_launch`. The other report has: {names}.",
    )


def _most_similar(
    launch: LaunchInfo, groups: list[KernelGroup], *, by_signature: bool
) -> KernelGroup | None:
    def likeness(group: KernelGroup) -> float:
        ours, theirs = (
            (launch.signature, group.signature) if by_signature else (launch.kernel, group.name)
        )
        return SequenceMatcher(None, ours[:300], theirs[:300], autojunk=False).ratio()

    scored = sorted(((likeness(group), group) for group in groups), key=lambda pair: -pair[0])
    best, runner_up = ([score for score, _ in scored] + [0.0, 0.0])[:2]
    return scored[0][1] if best >= _SIMILAR and best - runner_up >= _CLEAR_LEAD else None
