"""Find metric names in prose, and the number cited for each."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

_METRIC = re.compile(
    r"""(?<![\w.])(?:(?:pmsampling|breakdown|group):)?(?:[A-Z][A-Za-z_]*\.){0,2}
    (?: [A-Za-z][A-Za-z0-9]*__\w+ | memory_l[12]_\w+ | (?:thread_)?inst_executed\w*
      | achieved_occupancy | (?:gld|gst|sm|shared|branch|warp_execution)_efficiency  # nvprof's
    )(?:\.[a-z]\w*)*""",
    re.VERBOSE,
)
_NUMBER = re.compile(
    r"""(?<![\w.,:/])(?P<sign>[-\u2212](?<![\w%].))?
    (?P<digits> \d{1,3}(?:[,\u202f\u00a0]\d{3})+(?!\d)(?:\.\d+)? | \d+(?:[.,]\d+)? | \.\d+ )
    (?:(?:[eE]|[ ]?[x\u00d7*][ ]?10\^)(?P<exponent>[-+]?\d{1,3}))?
    (?P<words>(?:[ *`|]{0,4}(?:%|[^\W\d]+(?:/[^\W\d]+)?)(?![\w/])){0,2})""",
    re.VERBOSE,
)
_CLAUSE_END = re.compile(r"[.!?](?:\s|$)|;|\n(?![ \t]*[-\d])|\n[ \t]*(?:- |\d+\. )")
# Numbers that name a place rather than give a value.
_PLACE = re.compile(r"(?:\b(?:lines?|launch|rank|id|step|kernel|sm|cuda)\s*|#)$", re.IGNORECASE)
_HEDGE = re.compile(
    r"(?:about|around|roughly|approx\w*\.?|nearly|almost"
    r"|just (?:over|under|above|below)|~|\u2248)[\s*`]*$",
    re.IGNORECASE,
)
_ABOVE = re.compile(
    r"(?:above|over|more than|at least|exceeds|(?<![-=])>=?|\u2265)[\s*`]*$", re.IGNORECASE
)
_BELOW = re.compile(r"(?:below|under|less than|at most|<=?|\u2264)[\s*`]*$", re.IGNORECASE)
_ZERO = re.compile(r"(?<=[ *`])zero\b(?!-)")
_PREDICTION = re.compile(r"\b(?:should|would|will|could|might|expected to)\b")
_CHANGE = re.compile(r"\d[^\d,;]{0,16}(?:\bto\b|->|\u2192)[ *`~]{0,6}\d")
_NEGATED = re.compile(r"(?:\bno|\bnot|n't|\bnever)\s+(?:[a-z]+\s+){0,2}[\s*`<>=]*$", re.IGNORECASE)
# Numbers that count something else than the metric.
_COUNTED = ("launches", "passes", "runs", "kernels", "iterations", "times", "reports")
_CONTEXT = 30  # characters before a number that can qualify it
_REACH = 160  # characters from a name within which a number can belong to it

Relation = Literal["equal", "about", "above", "below", "other"]
_OPPOSITE: dict[Relation, Relation] = {
    "equal": "other",
    "about": "other",
    "above": "below",
    "below": "above",
}


@dataclass(frozen=True, slots=True)
class Cited:
    text: str
    value: float
    step: float  # the size of the last digit that was written
    words: tuple[str, ...]  # what follows the number, which may be its scale and unit
    relation: Relation


def find_citations(text: str) -> Iterator[tuple[str, tuple[Cited, ...]]]:
    """Each name with its number: none, one, or the two ends of "from A to B"."""
    text = _ZERO.sub("0", text)
    mentions = list(_METRIC.finditer(text))
    in_order = _respective_numbers(text, mentions)
    taken = 0  # numbers before this position belong to an earlier name
    for index, mention in enumerate(mentions):
        following = mentions[index + 1].start() if index + 1 < len(mentions) else len(text)
        before = _CLAUSE_END.split(text[max(taken, mention.start() - _REACH) : mention.start()])[-1]
        after = _CLAUSE_END.split(text[mention.end() : min(following, mention.end() + _REACH)])[0]
        after = _PREDICTION.split(after)[0]
        earlier, later = list(_numbers(before)), list(_numbers(after))
        # In "88% (name)" the number comes first, and what follows the bracket is something else.
        bracketed = re.search(r"[(\[][^()\[\]]*$", before) and re.match(r"[^(\[\d]*[)\]]", after)
        taken = mention.end()
        if index in in_order:
            taken += len(after)
            yield mention[0], (in_order[index],)
        elif later and not (bracketed and earlier) and not _introduces_next(after, later[0][1]):
            ends = later[:2] if _CHANGE.search(after[: later[:2][-1][1]]) else later[:1]
            taken += ends[-1][1]
            yield mention[0], tuple(_with_leading_unit(cited, after) for cited, _ in ends)
        else:
            yield mention[0], tuple(cited for cited, _ in earlier[-1:])


def _respective_numbers(text: str, mentions: list[re.Match[str]]) -> dict[int, Cited]:
    """For "A and B are 1 and 2 respectively": the number of each mention, by its position."""
    found: dict[int, Cited] = {}
    starts = [mention.start() for mention in mentions]
    for word in re.finditer(r"\brespectively\b", text):
        clause = _CLAUSE_END.split(text[max(0, word.start() - 4 * _REACH) : word.start()])[-1]
        named = range(
            bisect_left(starts, word.start() - len(clause)), bisect_left(starts, word.start())
        )
        numbers = list(_numbers(text[mentions[named[-1]].end() : word.start()])) if named else []
        if len(numbers) == len(named):
            found |= {index: cited for index, (cited, _) in zip(named, numbers, strict=True)}
    return found


def _introduces_next(after: str, number_end: int) -> bool:
    """Whether this number stands directly before a bracket that holds the next name."""
    assigned = re.match(r"[\s`*|]*(?:[=:]|is\b|was\b|at\b|of\b)", after)
    return not assigned and bool(re.fullmatch(r"\s*[(\[][`*]*", after[number_end:]))


def _with_leading_unit(cited: Cited, after: str) -> Cited:
    """`ncu`'s own tables put the unit before the value."""
    column = re.match(r"[\s`|]+\[?(%|[A-Za-z/]+)\]?(?:\s{2,}|\s*\|\s*)[\d.,]+[\s|]*$", after)
    if not column:
        return cited
    return replace(cited, words=(column[1],))


def _numbers(text: str) -> Iterator[tuple[Cited, int]]:
    for match in _NUMBER.finditer(text):
        lead = text[max(0, match.start() - _CONTEXT) : match.start()]
        if _PLACE.search(lead) or len(match["digits"]) > 40:
            continue
        digits = match["digits"]
        grouped = re.fullmatch(r"[1-9]\d{0,2}(?:\D\d{3})+(?:\.\d+)?", digits) and not re.fullmatch(
            r"\d+\.\d+", digits
        )
        plain = re.sub(r"[^\d.]", "", digits) if grouped else digits.replace(",", ".")
        plain = re.sub(r"[^\d.]", "", plain)
        if plain.count(".") > 1:
            continue
        scale = 10.0 ** min(int(match["exponent"] or 0), 99)
        value = float(plain) * scale * (-1 if match["sign"] else 1)
        words = tuple(re.findall(r"%|[^\W\d]+(?:/[^\W\d]+)?", match["words"]))
        if words and words[0] in _COUNTED:
            continue
        shown = text[match.start() : match.start("words")]
        yield Cited(shown, value, _last_digit(plain) * scale, words, _relation(lead)), match.end()


def _last_digit(plain: str) -> float:
    whole, point, fraction = plain.partition(".")
    if point:
        return 10.0 ** -len(fraction)
    # 1,600,000 is a rounded figure, but keeps two digits; 90 means 90.
    zeros = len(whole) - len(whole.rstrip("0"))
    return 10.0 ** max(0, min(zeros, len(whole) - 2))


def _relation(lead: str) -> Relation:
    relation: Relation = "equal"
    if _HEDGE.search(lead):
        relation = "about"
    elif _ABOVE.search(lead):
        relation = "above"
    elif _BELOW.search(lead):
        relation = "below"
    return _OPPOSITE[relation] if _NEGATED.search(lead) else relation
