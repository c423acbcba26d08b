"""Why a metric has no value: misspelt, renamed, unsupported or just not collected."""

import difflib
import re
from collections.abc import Collection, Iterable

from msgspec import Struct

from ncu_mcp.report import metrics as m
from ncu_mcp.report.model import Launch
from ncu_mcp.results.query import Absence, Missing

# `device__attribute_chip` is the family in its high bits, and the chip's last digit below.
_FAMILIES = {
    0x14: "gv10",
    0x15: "gv11",
    0x16: "tu10",
    0x17: "ga10",
    0x18: "gh10",
    0x19: "ad10",
    0x1A: "gb10",
    0x1B: "gb20",
}
_WITHOUT_RT_CORES = {0x167: "tu117", 0x168: "tu116"}
# `ncu` works these out itself, so a chip's list of hardware metrics never has them.
_SOFTWARE = re.compile(
    r"(?:launch|device|derived|profiler|sass|numa|nvlink)__|smsp__pcsamp|(?!.*__)"
)
_TYPO_LIKENESS = 0.9


def chip_of(launch: Launch) -> str | None:
    code = int(launch.value(m.device("chip")) or 0)
    family = _FAMILIES.get(code >> 4)
    return _WITHOUT_RT_CORES.get(code) or (family and f"{family}{code & 0xF:x}")


def base_name(name: str) -> str:
    return name.partition(".")[0]


def is_hardware_metric(name: str) -> bool:
    return not _SOFTWARE.match(name)


def other_spellings(name: str) -> list[str]:
    """The same counter's names on other chips."""
    pairs = (*m.CHIP_SPELLINGS, *(pair[::-1] for pair in m.CHIP_SPELLINGS))
    return [name.replace(old, new, 1) for old, new in pairs if old in name]


def typos_of(name: str, names: Iterable[str]) -> list[str]:
    return difflib.get_close_matches(name[:200], list(names), n=3, cutoff=_TYPO_LIKENESS)


class ChipFacts(Struct, frozen=True):
    """What `ncu --query-metrics` says about one name."""

    chip: str
    base_names: Collection[str]
    has_name: bool  # with its suffix, if it was given one
    other_chip: str | None  # one that has the counter, if this one doesn't


def explain_absence(name: str, collected: Collection[str], facts: ChipFacts | None) -> Missing:
    if renamed := [other for other in other_spellings(name) if other in collected]:
        return Missing(status="renamed", message="It has another name here.", use_instead=renamed)
    if facts:
        return _on_chip(name, collected, facts)
    unchecked = " Give `chip`, with `ncu` installed, to check the name." * is_hardware_metric(name)
    if name in collected:
        return Missing(status="no_value", message=f"It was asked for, but is empty.{unchecked}")
    return Missing(
        status="unverified",
        message=f"It is not in the report: misspelt, or not collected.{unchecked}",
        use_instead=typos_of(name, collected),
    )


def _on_chip(name: str, collected: Collection[str], facts: ChipFacts) -> Missing:
    chip, base = facts.chip, base_name(name)
    if facts.has_name and name in collected:
        message = f"{chip} supports it and it was asked for, so the capture failed to measure it."
        return Missing(status="no_value", message=message)
    if facts.has_name:
        message = f"{chip} supports it: add it to `collect_profile`'s `metrics`."
        return Missing(status="not_collected", message=message)
    if base in facts.base_names:
        siblings = [other for other in collected if base_name(other) == base]
        message = f"{chip} has this counter, but not with that suffix."
        return Missing(status="misspelt", message=message, use_instead=siblings[:3] or [base])
    if renamed := [
        other for other in other_spellings(name) if base_name(other) in facts.base_names
    ]:
        return Missing(status="renamed", message=f"{chip} has another name.", use_instead=renamed)
    if facts.other_chip:
        return Missing(status="unsupported", message=f"{facts.other_chip} has it, but not {chip}.")
    typos = typos_of(base, facts.base_names)
    status: Absence = "misspelt" if typos else "unsupported"
    return Missing(status=status, message=f"{chip} has no such metric.", use_instead=typos)
