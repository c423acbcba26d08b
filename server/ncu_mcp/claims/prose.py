"""Find the figures that stand beside no metric's name, and how plainly each is of the kernel."""

import re
from collections.abc import Iterable, Iterator
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from ncu_mcp.claims.citations import NUMBER, UNIT, Cited, cited_value

Kind = Literal["duration", "speedup", "other"]

_TIME = r"(?i:(?:[mnu\u00b5\u03bc]|milli|micro|nano)?s(?:ec|econd)?s?)(?![\w/-])"
_TIMES = r"(?:[ ]?[xX\u00d7](?!\w|[ ]\d)|[ -](?:times|fold)\b|fold\b)"
_RATES = r"(?i:[kmgtp]?(?:fl)?ops?(?:/s)?|[kmgt]bps|minutes?|hours?|\w+/s(?:ec)?)\b"
_FIGURE = re.compile(
    rf"""{NUMBER} (?: (?:[ ]?[-\u2013][ ]?(?P<range>\d[\d.]{{0,20}}))?
      (?: (?P<times>{_TIMES}) | [ *`]{{0,3}}(?P<unit>{_TIME}|%|{_RATES}|{UNIT}) | (?P<way>-way) )
      | (?![\w]|[.,]\d) )
    | \b(?P<word>(?i: (?:twice|half|(?:two|three|four|five|six|seven|eight|nine|ten)[ ]times)
        (?=[ ](?:as[ ](?:fast|slow|long)|faster|slower|the[ ]time)) | halve[ds] | doubled ))""",
    re.VERBOSE,
)
_IN_WORDS = dict(
    enumerate(("two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"), 2)
)
_FACTORS = {f"{word} times": factor for factor, word in _IN_WORDS.items()} | {"twice": 2}
_DIRECTION = re.compile(
    r"[ *`]*(?:(?P<faster>faster|quicker|as fast|speed-?up)|slower|as slow|slow-?down)\b", re.I
)
_DIRECTION_LEADS = re.compile(
    r"(?:(?P<faster>speed-?up|faster|sped (?:\w+ ){0,2}up)|slow-?down|slower)"
    r"(?: (?:is|was|of|by)|:| ?=| \|)? $"
)
_TO = re.compile(r"[ *`]*(?:(?:down |up )?to|-+>|\u2192)[ *`]*")
_SENTENCE_END = re.compile(r"[.!?;](?=[*`]*(?:\s|$))|\n")
# A wish, a forecast or a denial says nothing of what was measured.
_NOT_A_FACT = re.compile(
    r"\b(?:[cw]ould|should|can|may|might|will|must|if|unless|not|no|never|cannot|up to|at most"
    r"|(?:expect|predict|estimat|hop|aim|target|goal|ideal|potential|possibl|claim)\w*)\b"
    r"|n['\u2019]t\b|['\u2019](?:ll|d)\b",
    re.I,
)
_REACH = 200  # characters of a sentence that are read on each side of a figure

# These match the whole of the words before a figure, in lower case and with single spaces.
_OPENER = r"(?:(?:now|so|result:) )?"
_KERNEL = r"(?:(?:the|this|our|your) )?(?:(?:new|fixed|optimi[sz]ed) )?(?:kernel ){1,2}"
_ITS_TIME = rf"(?:{_KERNEL}|(?:the )?kernel's )(?:run ?time|(?:execution )?time)"
_A_TIME = r"(?:the |its )?(?:run ?time|(?:execution )?time)"
_THE_FIX = r"(?:the|this|my|our|your) (?:fix|change|edit|rewrite|optimi[sz]ation)"
_NOW = r"(?:(?:now|currently|still) )?"
_JUST = r"(?:(?:only|just) )?"
_TAKES = r"(?:takes|runs in|runs for|(?:completes|finishes|executes) in)"
_TOOK = r"(?:took|ran in|ran for|(?:completed|finished|executed) in)"
_MOVED = r"(?:went|fell|dropped|rose|improved|(?:is|went) (?:down|up))"
_PLAINLY = {
    "duration": rf"(?:{_KERNEL}{_NOW}{_TAKES}|{_ITS_TIME}(?: is|:| =)) {_NOW}{_JUST}",
    "change": rf"(?:{_KERNEL}{_MOVED}|{_ITS_TIME} {_MOVED}"
    rf"|{_THE_FIX} (?:cut|reduced|took|brought) (?:{_KERNEL}|{_ITS_TIME} ))[ ]?from ",
    "speedup": rf"(?:(?:{_KERNEL}|it ){_NOW}(?:is|runs|got|became) {_NOW}"
    rf"|(?:{_THE_FIX} (?:gives|yields)|(?:{_THE_FIX}|this|that|it|we|i) (?:gave|got|achieved)) "
    rf"(?:an? )?|{_THE_FIX} (?:made|makes) (?:it |{_KERNEL})|(?:that|this) is an? |that's an? )"
    r"(?:(?:speed-?up|slow-?down) of )?|(?:the )?(?:speed-?up|slow-?down)(?: is| was|:| =) ",
}
_IS_PLAIN = {kind: re.compile(f"{_OPENER}(?:{words})") for kind, words in _PLAINLY.items()}
_MAY_BE_ITS_TIME = re.compile(
    rf"(?:^|\b(?:and|but|so) |, )(?:(?:{_KERNEL}|it |(?:the|this|each) launch )?{_NOW}"
    rf"(?:{_TAKES}|{_TOOK})|(?:{_ITS_TIME}|{_A_TIME})(?: is| was|:| =| \|)) {_NOW}{_JUST}$"
)
_GOES_ON = re.compile(r"(?:, |\(|, which is |, (?:so )?(?:it|that) is )(?:an? )?")
# Further words may name another baseline, input or GPU.
_ENDS = re.compile(
    r"[ *`]*(?:now|than before|than the baseline)?[ *`]*"
    r"(?:$|\)|(?:, |\()(?:an? )?[*`]*[\d.]+ ?(?:[x\u00d7%]|times))"
)
_OTHER_BASELINE = re.compile(r"[ *`]*(?:than|over|vs|versus)\b(?! before| the baseline)")


class Figure(Struct, frozen=True):
    kind: Kind
    text: str
    values: tuple[Cited, ...] = ()  # one, or the times before and after
    is_gain: bool = True  # a speedup's direction
    may_be_ours: bool = False  # it is right if it matches
    is_ours: bool = False  # it is also wrong if it doesn't


def find_figures(text: str, taken: Iterable[tuple[int, int]], kernel: str) -> Iterator[Figure]:
    """`taken` holds the spans that were read with a metric's name."""
    read = {place for start, end in taken for place in range(start, end)}
    end, follows_ours = 0, False
    for match in _FIGURE.finditer(text):
        if match.start() < end or (match.start() in read and match.end() - 1 in read):
            continue
        opening = _SENTENCE_END.split(text[max(match.start() - _REACH, 0) : match.start()])[-1]
        lead = _plain(opening, kernel.casefold())
        goes_on = follows_ours and _GOES_ON.fullmatch(
            text[end : match.start()].strip("*`").lstrip()
        )
        figure, last = _read(text, match, lead)
        if not figure:
            continue
        rest = _SENTENCE_END.split(text[last : last + _REACH])[0]
        form = "change" if figure.values[1:] else figure.kind
        is_fact = bool(figure.values) and not _NOT_A_FACT.search(f"{opening} {rest}")
        is_plain = is_fact and (_IS_PLAIN[form].fullmatch(lead) or (goes_on and form == "speedup"))
        is_ours = bool(
            is_plain and _ENDS.match(rest) and not text.startswith("?", last + len(rest))
        )
        may_be_ours = is_fact and _may_be_ours(figure, lead, rest)
        yield replace(figure, is_ours=is_ours, may_be_ours=may_be_ours or is_ours)
        end, follows_ours = last, is_ours


def _may_be_ours(figure: Figure, lead: str, rest: str) -> bool:
    """A speedup, or a pair of times, seldom matches by chance. A lone time or a bound can."""
    if figure.kind == "duration" and not figure.values[1:]:
        return bool(_MAY_BE_ITS_TIME.search(lead))
    is_a_bound = any(cited.relation in ("above", "below") for cited in figure.values)
    return not (is_a_bound or _OTHER_BASELINE.match(rest))


def _read(text: str, match: re.Match[str], lead: str) -> tuple[Figure | None, int]:
    """The figure that starts with `match`, and where it ends."""
    end = match.end()
    if match["word"] or match["times"] or match["unit"] == "%":
        follows = _DIRECTION.match(text, end)
        if direction := follows or _DIRECTION_LEADS.search(lead):
            end = follows.end() if follows else end
            said = _tidy(text[match.start() : end])
            return Figure("speedup", said, _factor(match), bool(direction["faster"])), end
    to = _TO.match(text, end)
    then = to and _FIGURE.match(text, to.end())
    is_change = to and (lead.endswith("from ") or "to" not in to[0])
    is_bare = not any(match[part] for part in ("word", "times", "unit", "way"))
    if is_change and then and _is_time(then) and (is_bare or _is_time(match)):
        times = tuple(cited_value(one, then["unit"]) for one in (match, then))
        return Figure("duration", _tidy(text[match.start() : then.end()]), times), then.end()
    if _is_time(match):
        return Figure("duration", _tidy(match[0]), (cited_value(match, ""),)), end
    # A small whole number without a unit is more often a line or a step than a measurement.
    if is_bare and not (match["scale"] or re.search(r"[.,]|\d{5}", match["number"])):
        return None, end
    return Figure("other", _tidy(match[0])), end


def _is_time(match: re.Match[str]) -> bool:
    return bool(re.fullmatch(_TIME, match["unit"] or "")) and not match["range"]


def _factor(match: re.Match[str]) -> tuple[Cited, ...]:
    if factor := _FACTORS.get((match["word"] or "").lower()):
        return (Cited(match[0], str(factor), 0, "", "", ""),)
    is_one_number = match["number"] and not (match["range"] or match["scale"] or match["exponent"])
    return (cited_value(match, ""),) if is_one_number else ()


def _plain(words: str, kernel: str) -> str:
    """Without Markdown, and with "kernel" for the kernel's name."""
    bare = re.sub(r"\s+", " ", re.sub(r"[*`]", "", words.casefold())).lstrip(" #>-|")
    return re.sub(r"\w+", lambda word: "kernel" if word[0] == kernel else word[0], bare)


def _tidy(words: str) -> str:
    return " ".join(re.sub(r"[*`]", "", words).split())
