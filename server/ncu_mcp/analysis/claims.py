"""Check the metrics that a text cites against a launch."""

import re
from collections.abc import Collection

from ncu_mcp.analysis.citations import Cited, find_citations
from ncu_mcp.analysis.metric_names import other_spellings, typos_of
from ncu_mcp.model import Launch, Metric
from ncu_mcp.results.claims import Claim

# "About" allows this much beyond rounding.
_ROUGHLY = 0.05
_SCALES = {"k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9, "B": 1e9, "T": 1e12} | {
    "thousand": 1e3, "million": 1e6, "billion": 1e9, "trillion": 1e12,
}  # fmt: skip
_PREFIXES = {"": 1.0, "k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12}
_PREFIXES |= {"kilo": 1e3, "mega": 1e6, "giga": 1e9, "tera": 1e12}
_PREFIXES |= {"ki": 2.0**10, "mi": 2.0**20, "gi": 2.0**30, "ti": 2.0**40}
_TIMES = {
    "": 1e9,
    "m": 1e6,
    "milli": 1e6,
    "u": 1e3,
    "\u03bc": 1e3,
    "micro": 1e3,
    "n": 1.0,
    "nano": 1.0,
}
_TIME = re.compile(rf"({'|'.join(_TIMES)})(?:s|secs?|seconds?)")
_SIZE = re.compile(rf"({'|'.join(_PREFIXES)})(?:(b|bytes?)(?:/(\w+))?|(hz))")
_SUGGESTIONS = 20


def check_text(text: str, launch: Launch, kernel_names: Collection[str]) -> list[Claim]:
    claims: dict[tuple[str, tuple[Cited, ...]], Claim] = {}
    for name, numbers in find_citations(text):
        if name in kernel_names or (name, numbers) in claims:
            continue
        suggest = len(claims) < _SUGGESTIONS
        checks = [_check(name, cited, launch, suggest=suggest) for cited in numbers or (None,)]
        # Only one end of a change can be this launch's.
        claim = next((check for check in checks if check.verdict == "ok"), checks[0])
        other = next((check.cited for check in checks if check is not claim), None)
        claims[name, numbers] = claim.model_copy(update={"unchecked": other})
    return list(claims.values())


def _check(name: str, cited: Cited | None, launch: Launch, *, suggest: bool) -> Claim:
    shown = _as_written(cited) if cited else None
    # A name may be cited without its suffix; any of its collected forms can then be meant.
    exact = launch.metrics.get(name)
    meant = (
        [exact] if exact else [x for x in launch.metrics.values() if x.name.startswith(name + ".")]
    )
    if not meant:
        guesses = [other for other in other_spellings(name) if other in launch.metrics]
        guess = next(iter(guesses or (typos_of(name, launch.metrics) if suggest else ())), None)
        return Claim(metric=name, cited=shown, verdict="unknown_metric", did_you_mean=guess)
    meant.sort(
        key=lambda metric: (metric.value is None, ".avg" not in metric.name, len(metric.name))
    )
    agreeing = next((metric for metric in meant if cited and _agrees(cited, metric)), None)
    metric = agreeing or meant[0]
    claim = Claim(
        metric=metric.name, cited=shown, verdict="ok", value=metric.value, unit=metric.unit
    )
    if agreeing:
        return claim
    if cited is None or isinstance(metric.value, str) or _is_share_of_something(cited, metric):
        return claim.model_copy(update={"verdict": "no_value_cited", "cited": None})
    verdict = "not_measured" if metric.value is None else "wrong_value"
    return claim.model_copy(update={"verdict": verdict})


def _as_written(cited: Cited) -> str:
    lead = {"equal": (), "other": ("not",)}.get(cited.relation, (cited.relation,))
    return " ".join((*lead, cited.text, *_unit_words(cited))).replace(" %", "%")


def _is_share_of_something(cited: Cited, metric: Metric) -> bool:
    """As in "94% of all wavefronts" beside a count: a computed figure, not the count."""
    return cited.words == ("%", "of") and metric.unit != "%" and "pct" not in metric.name


def _unit_words(cited: Cited) -> list[str]:
    words = []
    for word in cited.words:
        if word not in _SCALES and _unit(word) is None:
            break
        words.append(word)
    return words


def _unit(word: str) -> tuple[str, float] | None:
    """The base unit that a word names, and how many of it the word stands for."""
    folded = word.casefold()
    if folded in ("%", "percent", "pct"):
        return "%", 1.0
    if time := _TIME.fullmatch(folded):
        return "ns", _TIMES[time[1]]
    if size := _SIZE.fullmatch(folded):
        per = "s" if size[3] in ("sec", "second") else size[3]
        return "hz" if size[4] else "byte" + (f"/{per}" if per else ""), _PREFIXES[size[1]]
    return None


def _agrees(cited: Cited, metric: Metric) -> bool:
    if not isinstance(metric.value, int | float):
        return False
    for scale in _possible_scales(cited, metric):
        value, slack = cited.value * scale, cited.step * scale / 2 * (1 + 1e-9)
        if value == 0:
            slack = min(slack, 0.5)  # "0 ms" is no rounding of 90 us
        if cited.relation == "about":
            slack = max(slack, _ROUGHLY * abs(metric.value))
        near = abs(value - metric.value) <= slack
        holds = {"above": metric.value >= value, "below": metric.value <= value, "other": not near}
        if holds.get(cited.relation, near):
            return True
    return False


def _possible_scales(cited: Cited, metric: Metric) -> list[float]:
    """The factors that could turn the cited number into the metric's base unit."""
    words, scale = _unit_words(cited), 1.0
    is_size = metric.unit.startswith("byte")
    if words and words[0] in _SCALES and not (words[0] == "B" and is_size):
        scale = _SCALES[words.pop(0)]
    unit = _unit(words[0]) if words else None
    if unit is None:
        as_fraction = metric.unit == "%" and 0 < cited.value < 1 and cited.step <= 0.01
        return [scale, 100.0] if as_fraction else [scale]
    name, size = unit
    if name == metric.unit or (name == "byte" and metric.unit == "byte/block"):
        # People write KB for 1,024 bytes of shared memory.
        binary = [scale * 1024.0] if name == "byte" and size == 1e3 else []
        return [scale * size, *binary]
    if name == "%" and "per_cycle" in metric.name:
        return [0.01]
    if name == "byte" and metric.unit == "byte/sector":
        return [scale * size]
    if name == "byte" and metric.unit.startswith("sector") and "/" not in metric.unit:
        return [scale * size / 32]
    # Exports can lack units, and `ncu` leaves some out; the name then has to tell.
    return [scale * size] if not metric.unit and (name != "%" or "pct" in metric.name) else []
