"""From a finding to the line to edit."""

from collections import Counter
from collections.abc import Sequence

from ncu_mcp.model import Frame
from ncu_mcp.results.base import LineRef
from ncu_mcp.session import Session
from ncu_mcp.store import OpenReport

_COUNTERS = {
    "uncoalesced-global": "derived__memory_l2_theoretical_sectors_global_excessive",
    "shared-bank-conflicts": "derived__memory_l1_wavefronts_shared_excessive",
    "local-memory": "memory_l2_theoretical_sectors_local",
}


def finding_lines(
    session: Session,
    opened: OpenReport,
    index: int,
    finding_ids: Sequence[str],
    source_root: str | None,
) -> dict[str, list[LineRef]]:
    """The top lines of each finding; none where the report has no lines or counters for it."""
    found: dict[str, list[LineRef]] = {}
    for finding in finding_ids:
        code = opened.reader.code(index)
        totals: Counter[Frame] = Counter()
        for instruction in code.instructions:
            if instruction.frames:
                weight = instruction.counters.get(_COUNTERS.get(finding, ""), 0)
                totals[instruction.frames[0]] += int(weight)
        found[finding] = []
        for frame, weight in (+totals).most_common(3):
            text = code.sources.get(frame.file, "").split("\n")[frame.line - 1 : frame.line]
            found[finding].append(
                LineRef(
                    file=frame.file,
                    line=frame.line,
                    text=text[0].strip() if text else None,
                    share=weight / totals.total(),
                )
            )
    return found
