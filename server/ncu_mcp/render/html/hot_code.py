"""Choose the instructions to list: those of the main loop, and the busiest of the rest."""

from collections.abc import Sequence

from msgspec import Struct

from ncu_mcp.results.inspection import CodeRow, Fold, Inspection
from ncu_mcp.views.code import fold_cold

MOST_ROWS = 150
MOST_ROWS_BESIDE = 50  # beside a loop that has most samples, and on each side of a comparison


class Part(Struct, frozen=True):
    items: list[CodeRow | Fold]  # in address order, from the first listed row to the last
    listed: int
    count: int  # of the part's instructions that ran
    share: float | None  # of the kernel's samples
    listed_share: float | None


class HotCode(Struct, frozen=True):
    main: Part  # the main loop, or the whole of a kernel that has none
    rest: Part | None
    is_loop: bool
    is_specialised: bool  # other warps have other jobs
    samples: int  # of the whole kernel
    peak: int  # the most samples on one instruction
    loop_ends: dict[int, int]  # by start
    loop_starts: dict[int, int]  # by end
    is_counted: bool
    has_lanes: bool
    has_lines: bool


def hot_code(code: Inspection, limit: int = MOST_ROWS) -> HotCode | None:
    rows = code.instructions
    if not rows:
        return None
    everything: list[CodeRow | Fold] = [*rows, *code.folded]
    samples = sum(item.samples or 0 for item in everything)

    def part(members: Sequence[CodeRow], most: int) -> Part:
        listed, _ = fold_cold(members, most)
        addresses = {row.address for row in listed}
        _, folds = fold_cold([r for r in rows if r.address not in addresses], 0, code.folded)
        items: list[CodeRow | Fold] = [*listed]
        items += (fold for fold in folds if listed[0].address < fold.start < listed[-1].address)
        items.sort(key=lambda item: item.start if isinstance(item, Fold) else item.address)
        share, listed_share = (
            sum(row.samples or 0 for row in some) / samples if samples else None
            for some in (members, listed)
        )
        return Part(items, len(listed), len(members), share, listed_share)

    loop = [row for row in rows if row.region == "loop"]
    if not any(row.loop_depth for row in loop):
        loop = []  # matrix instructions alone make a region, too
    rest = [row for row in rows if loop and row.region != "loop"]
    main = part(loop or rows, limit)
    is_rest_hotter = main.share is not None and main.share < 1 / 2
    return HotCode(
        main=main,
        rest=part(rest, limit if is_rest_hotter else MOST_ROWS_BESIDE) if rest else None,
        is_loop=bool(loop),
        is_specialised=any(row.region in ("producer", "helper") for row in rest),
        samples=samples,
        peak=max(row.samples or 0 for row in rows),
        loop_ends={span.start: span.end for span in code.loops},
        loop_starts={span.end: span.start for span in code.loops},
        is_counted=any(row.executed is not None for row in rows),
        has_lanes=any(row.lanes is not None for row in rows),
        has_lines=any(row.file for row in rows),
    )
