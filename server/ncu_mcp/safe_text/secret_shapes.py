"""Find the secrets that their own form gives away, whatever they are called."""

import re
from collections.abc import Iterator

from ncu_mcp.safe_text.spans import Span, spans_of

_PREFIXED = re.compile(
    r"\b(?:hf_|gh[opsur]_|github_pat_|glpat-|sk-|[sr]k_(?:live|test)_|xox[abeprs]-|nvapi-|npm_"
    r"|pypi-|dapi|AIza|ya29\.|SG\.|eyJ)(?=[\w-]{0,40}?[A-Za-z0-9]{16})[\w.-]+"
    r"|\bA[KS]IA[A-Z0-9]{16}\b"
)
_BEARER = re.compile(r"""\bBearer (?P<it>(?![a-z]+\b(?![-.]\w))[^\s"']{8,})""")
_URL_LOGIN = re.compile(r"://(?:[^\s:/@]{0,64}:(?!\d+/))(?P<it>[^\s@]{1,200})@")
# Not an image's digest, or a pattern of ncu's for an NVTX domain and range.
_LOGIN = re.compile(
    r"(?<![\w.:-])(?!regex:)[\w.-]{1,64}:(?P<it>[^\s/@:][^\s/@]{0,200})@(?!sha[0-9]+:)[\w.-]"
)
_KEY_MARK = re.compile(r"-{4,5} ?(?P<side>BEGIN|END) [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)? ?-{4,5}")
# A line of a key, after any label that a logger gives each line.
_KEY_LINE = re.compile(r"(?:.*[\]:|>] *| *)(?P<it>[A-Za-z0-9+/]++=*+)\s*")
_IN_A_KEY = re.compile(r"(?m)(?>^\[.*?]:? |)(?P<it>.*)")  # after a logger's label
_BASE64_LINE = re.compile(r"(?m)^ *+(?P<it>[A-Za-z0-9+/]{40,}+=*+)\r?$")
_LONG_WORD = re.compile(r"(?<![\w+-])(?!_+Z)[\w+-]{20,}+=*")
_RUN = re.compile(r"[A-Za-z0-9]+")
_PIECE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[0-9]+")
_HEX_OR_UUID = re.compile(r"(?i)(?<![a-z0-9])(?:[0-9a-f]{16}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3})")
_STREWN_DIGITS = re.compile(r"[0-9]*+(?:[A-Za-z]++[0-9]++){4}")
_SYLLABLES = re.compile(r"[A-Za-z][a-z]{2,}")
_VOWEL = re.compile(r"[aeiouyAEIOUY]")
# Words make up most of a name, and about a fifth of a random string.
_MOST_IN_WORDS = 0.55
_SHORTEST_GENERATED = 12
_SHORTEST_UNNAMED = 20


def shaped_secrets(text: str) -> Iterator[Span]:
    for pattern in (_PREFIXED, _BEARER, _URL_LOGIN, _LOGIN):
        yield from spans_of(pattern, text)
    yield from _private_keys(text)
    for start, end in spans_of(_BASE64_LINE, text):
        if _is_random(text[start:end].replace("/", "").replace("+", "")):
            yield start, end
    for found in _LONG_WORD.finditer(text):
        if any(map(_is_random, _RUN.findall(found[0]))):
            yield found.span()


def looks_generated(value: str) -> bool:
    """Also true of a hash, so it takes a name to make this a secret."""
    runs = (run for run in _RUN.findall(value) if len(run) >= _SHORTEST_GENERATED)
    is_jumbled = any(_is_unreadable(run) or _STREWN_DIGITS.match(run) for run in runs)
    return is_jumbled or bool(_HEX_OR_UUID.search(value))


def _is_random(run: str) -> bool:
    """Hashes and ids have letters of one case, and names have words."""
    lower, upper = sum(map(str.islower, run)), sum(map(str.isupper, run))
    has_both_cases = min(lower, upper) > len(run) / 6
    return len(run) >= _SHORTEST_UNNAMED and has_both_cases and _is_unreadable(run)


def _is_unreadable(run: str) -> bool:
    pieces = _PIECE.findall(run)
    in_words = sum(len(piece) for piece in pieces if _is_a_word(piece))
    return not run.isdigit() and in_words < _MOST_IN_WORDS * len(run)


def _is_a_word(piece: str) -> bool:
    return bool(_SYLLABLES.fullmatch(piece)) and len(_VOWEL.findall(piece)) >= len(piece) / 4


def _private_keys(text: str) -> Iterator[Span]:
    """Output is cut to size, so either mark may be missing."""
    position, is_open = 0, False
    for mark in _KEY_MARK.finditer(text):
        is_end = mark["side"] == "END"
        if is_open and is_end:
            lines = _IN_A_KEY.finditer(text, position, mark.start())
            yield from (line.span("it") for line in lines if line["it"])
        elif is_open or is_end:
            yield from _key_lines(text, position, mark.start(), backwards=is_end)
        position, is_open = mark.end(), not is_end
    if is_open:
        yield from _key_lines(text, position, len(text), backwards=False)


def _key_lines(text: str, start: int, end: int, *, backwards: bool) -> Iterator[Span]:
    lines = list(re.compile(r"(?>(?:\\n)*)((?:(?!\\n).)+)").finditer(text, start, end))
    for number, line in enumerate(reversed(lines) if backwards else lines):
        if found := _KEY_LINE.fullmatch(text, *line.span(1)):
            yield found.span("it")
        elif number:  # the first may be the rest of the mark's own line
            return
