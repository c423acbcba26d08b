"""Find the plain citations in a text. Each is a metric's name with a value beside it."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from msgspec import Struct

_METRIC = r"""(?:(?:pmsampling|breakdown|group):)?(?:[A-Z][A-Za-z_]*\.){0,2}
    (?: [A-Za-z][A-Za-z0-9]*__\w+ | memory_l[12]_\w+ | (?:thread_)?inst_executed\w*
      | achieved_occupancy | (?:gld|gst|sm|shared|branch|warp_execution)_efficiency  # nvprof's
    )(?:\.[a-z]\w*)*"""
UNIT = r"""(?: %(?:[ ]of\b)? | (?i: percent | (?:[kmgt]i?)?(?:b|bytes?|hz)
    | (?:[mnpu\u00b5\u03bc]|milli|micro|nano|pico)?s(?:ec|econd)?s?
    | (?:cycle|sector|wavefront|inst(?:ruction)?|register|warp|thread|block|request)s? )
    (?:/\w+)?(?![\w-]) )"""
NUMBER = r"""(?:(?: (?P<about>about|around|roughly|approximately|~|\u2248)
      | (?P<above>above|over|at[ ]least|>=?) | (?P<below>below|under|at[ ]most|<=?) )[ ]?)?[*`]*+
    (?<![\w.,])(?P<number>-?(?> [1-9]\d{0,2}(?:[,\u202f\u00a0]\d{3}(?!\d)){1,9}(?:\.\d{1,20})?
      | \d{1,30}(?:[.,]\d{1,20})? | zero(?!-) ))(?>[eE](?P<exponent>[-+]?\d\d?)|)
    (?>(?P<scale>[ ]?[kKMG]\b|[ ](?:thousand|million|billion))?)"""
_VALUE = re.compile(
    rf"{NUMBER}(?>[ *`|]{{0,4}}(?P<unit>{UNIT})|)"
    # A product, a range, a factor or a difference is not the metric's value.
    r"""(?! \w | [.,]\d | [ ]?[-\u2013x\u00d7/^][ ]?\d | [ *`]*
      (?:[x\u00d7]|times|more|less|fewer|higher|lower|faster|slower|larger|smaller)(?!\w) )""",
    re.VERBOSE,
)
_LINK = re.compile(
    rf"""[`*)]*+(?: \s*+(?: = | (?:is|was|shows)(?:[ ](?:now|only|at))?\b
                          | (?P<loose>of|at|(?:\w+[ ])?from)\b )\s*+
      | [ \t]*+[:|(]?[ \t*]*+(?:[\[(]?(?P<unit>{UNIT})[\])]?[ \t|:]++)? )""",
    re.VERBOSE,
)
_THEN = re.compile(r"[ *`]*(?:to\b|-+>|\u2192|\|) *")
_BEFORE_A_NAME = re.compile(r"[*`]* ?\([*`]*")
_SENTENCE_END = re.compile(r"[.!?;](?:\s|$)|\n")
# The metrics that a command asks for are yet to be measured.
_REQUEST = re.compile(r"""--metrics[ =\\\n]+["']?[\w.:,]+|"metrics": ?\[[^][]*]""")
# Any other word after a number may be a unit that we don't know.
_OTHER_WORD = re.compile(
    r"[ *`]*+(?!(?:and|or|but|so|to|in|on|at|for|with|which|while|before|after|now)\b)[^\W\d]+"
)
_WHEN = r"(?i:(?P<before>before|(?:in[ ]the[ ])?baseline)|after)\b"
_WHEN_FOLLOWS = re.compile(rf"[ *`(]*{_WHEN}")
# A sentence that opens with one run may go on to the other.
_WHEN_OPENS = re.compile(rf"\W*{_WHEN}(?!.*\b(?i:before|after|now)\b)")
_REACH = 80  # characters from a name within which a number may be about it


class Cited(Struct, frozen=True):
    text: str
    digits: str  # with a point for the decimals, and no separators
    exponent: int
    scale: str  # such as "M" or "million"
    unit: str
    relation: str  # "about", "above", "below", or empty


@dataclass(frozen=True, slots=True)
class Mention:
    name: str
    values: tuple[Cited, ...]  # none, one, or before and after
    is_firm: bool  # "a block size of 128" can also be advice, and "line 55 (name)" a place
    unread: str | None  # words after the name that hold another number
    other_word: str  # after a value that has no known unit
    is_before: bool  # the text plainly gives it to the earlier run
    may_be_before: bool  # "was" can be said of either run
    span: tuple[int, int] = field(compare=False)  # of the words that its claim speaks of


def find_mentions(text: str, labels: Iterable[str]) -> Iterator[Mention]:
    text = _REQUEST.sub(lambda request: "\n" * len(request[0]), text)
    in_words = "|".join(map(re.escape, sorted(labels, key=len, reverse=True)))
    names = list(re.finditer(rf"(?<![\w.])(?:{_METRIC}|(?i:{in_words})(?!\w))", text, re.VERBOSE))
    leading = [_value_before(text, name) for name in names]
    starts = [(value or name).start() for name, value in zip(names, leading, strict=True)]
    for name, value, limit in zip(names, leading, [*starts[1:], len(text)], strict=False):
        link = _LINK.match(text, name.end())
        first = link and _VALUE.match(text, link.end())
        then = first and _THEN.match(text, first.end())
        found = [v for v in (first or value, then and _VALUE.match(text, then.end())) if v]
        end = max(one.end() for one in (name, *found))
        tail = _SENTENCE_END.split(text[end : min(limit, end + _REACH)])[0]
        rest = tail.lstrip(" *`|,)")
        # A unit is often written once: in its own column, or after the second value.
        unit = (found and found[-1]["unit"]) or (link and link["unit"]) or ""
        is_loose = (link and link["loose"] and not found[1:]) if first else not unit
        is_unread = (
            any(v["unit"] for v in _VALUE.finditer(rest)) if unit else re.search(r"\d", rest)
        )
        values = tuple(cited_value(one, unit) for one in found)
        word = _OTHER_WORD.match(text, found[-1].end(), limit) if found and not unit else None
        when = _WHEN_FOLLOWS.match(text, end) or _WHEN_OPENS.match(_lead_in(text, name))
        last = max(end + len(tail) * bool(is_unread), word.end() if word else 0)
        yield Mention(
            name[0],
            values,
            is_firm=not is_loose,
            unread=rest.rstrip(" *`|(") if is_unread else None,
            other_word=word[0].strip(" *`") if word else "",
            is_before=bool(when and when["before"]),
            may_be_before=bool(not when and link and "was" in link[0]),
            span=(min(one.start() for one in (name, *found)), last),
        )


def _lead_in(text: str, name: re.Match[str]) -> str:
    """The sentence up to the name."""
    return _SENTENCE_END.split(text[max(name.start() - _REACH, 0) : name.start()])[-1]


def _value_before(text: str, name: re.Match[str]) -> re.Match[str] | None:
    """As in "88% (name)"."""
    if not text[name.end() : name.end() + 4].lstrip("*`").startswith(")"):
        return None
    values = _VALUE.finditer(text, max(name.start() - _REACH, 0), name.start())
    return next((v for v in values if _BEFORE_A_NAME.fullmatch(text, v.end(), name.start())), None)


def cited_value(value: re.Match[str], shared_unit: str) -> Cited:
    number = value["number"].replace("zero", "0")
    is_decimal_comma = re.fullmatch(r"-?(?:0,\d+|\d+,(?!\d{3}$)\d+)", number)
    return Cited(
        text=" ".join(
            re.sub(r"[*`|]", "", value[0] + f" {shared_unit}" * (not value["unit"])).split()
        ),
        digits=re.sub(r"[,\s]", "." if is_decimal_comma else "", number),
        exponent=int(value["exponent"] or 0),
        scale=(value["scale"] or "").strip(),
        unit=value["unit"] or shared_unit,
        relation=next((word for word in ("about", "above", "below") if value[word]), ""),
    )
