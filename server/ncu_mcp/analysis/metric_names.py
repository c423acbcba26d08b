"""Why a metric has no value: misspelt, renamed, unsupported or just not collected."""

import difflib
import re
from collections.abc import Collection, Iterable

from ncu_mcp import metrics as m
from ncu_mcp.model import Launch
from ncu_mcp.results.query import Missing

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


def explain_absence(
    name: str,
    collected: Collection[str],
    chip: str | None,
    on_chip: Collection[str] | None,
    suffix_is_valid: bool,
) -> Missing:
    """`on_chip` holds the chip's base names, or is None if they couldn't be listed."""
    base = base_name(name)
    if renamed := [other for other in other_spellings(name) if other in collected]:
        return Missing(
            status="renamed", message="It goes by another name here.", use_instead=renamed
        )
    if on_chip is not None and is_hardware_metric(name):
        if base in on_chip and suffix_is_valid:
            return _supported(name, chip, was_asked_for=name in collected)
        if base in on_chip:
            siblings = [other for other in collected if base_name(other) == base]
            message = f"{chip} has this counter, but not with that suffix."
            return Missing(status="misspelt", message=message, use_instead=siblings[:3] or [base])
        if renamed := [other for other in other_spellings(name) if base_name(other) in on_chip]:
            return Missing(
                status="renamed", message=f"{chip} names it differently.", use_instead=renamed
            )
        if name not in collected and (typos := typos_of(base, on_chip)):
            message = (
                f"{chip} has no such metric, but has similar ones; it may also be another chip's."
            )
            return Missing(status="misspelt", message=message, use_instead=typos)
        return Missing(status="unsupported", message=f"{chip} has no such metric.")
    unchecked = "Give `chip`, with `ncu` installed, to check the name." * is_hardware_metric(name)
    if name in collected:
        return Missing(
            status="no_value", message=f"It was asked for, but has no value. {unchecked}"
        )
    return Missing(
        status="unverified",
        message=f"It is not in the report: misspelt, or not collected. {unchecked}".strip(),
        use_instead=typos_of(name, collected),
    )


def _supported(name: str, chip: str | None, *, was_asked_for: bool) -> Missing:
    if was_asked_for:
        message = f"{chip} supports it and it was asked for, so the capture failed to measure it."
        return Missing(status="no_value", message=message)
    message = (
        f"{chip} supports it, but it was not collected. Add it to `collect_profile`'s `metrics`."
    )
    return Missing(status="not_collected", message=message)
