"""Find metric names in prose, and the number cited for each."""

import re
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
    r"(?:about|around|roughly|approx\w*\.?|nearly|almost|~|\u2248)[\s*`]*$", re.IGNORECASE
)
_ABOVE = re.compile(
    r"(?:above|over|more than|at least|exceeds|(?<![-=])>=?|\u2265)[\s*`]*$", re.IGNORECASE
)
_BELOW = re.compile(r"(?:below|under|less than|at most|<=?|\u2264)[\s*`]*$", re.IGNORECASE)
_CONTEXT = 20  # characters before a number that can qualify it
_REACH = 160  # characters from a name within which a number can belong to it

Relation = Literal["equal", "about", "above", "below"]


@dataclass(frozen=True, slots=True)
class Cited:
    text: str
    value: float
    step: float  # the size of the last digit that was written
    words: tuple[str, ...]  # what follows the number, which may be its scale and unit
    relation: Relation


def find_citations(text: str) -> Iterator[tuple[str, Cited | None]]:
    mentions = list(_METRIC.finditer(text))
    taken = 0  # numbers before this position belong to an earlier name
    for index, mention in enumerate(mentions):
        following = mentions[index + 1].start() if index + 1 < len(mentions) else len(text)
        before = _CLAUSE_END.split(text[max(taken, mention.start() - _REACH) : mention.start()])[-1]
        after = _CLAUSE_END.split(text[mention.end() : min(following, mention.end() + _REACH)])[0]
        earlier, later = list(_numbers(before)), list(_numbers(after))
        # In "88% (name)" the number comes first, and what follows the bracket is something else.
        bracketed = re.search(r"[(\[][^()\[\]]*$", before) and re.match(r"[^(\[\d]*[)\]]", after)
        taken = mention.end()
        if later and not (bracketed and earlier) and not _introduces_next(after, later[0][1]):
            cited, end = later[0]
            taken += end
            yield mention[0], _with_leading_unit(cited, after)
        else:
            yield mention[0], earlier[-1][0] if earlier else None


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
    if _HEDGE.search(lead):
        return "about"
    return "above" if _ABOVE.search(lead) else "below" if _BELOW.search(lead) else "equal"
