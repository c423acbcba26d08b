"""Find values that are known to be private, such as those of `env`, without cutting into words."""

import json
import re
from collections.abc import Iterable, Iterator
from urllib.parse import quote, quote_plus

from ncu_mcp.safe_text.spans import Span

# These identify nothing and occur everywhere, unlike a short name such as `n01`.
_COMMONPLACE = re.compile(r"(?is).{0,2}|(?![a-z]+\d+$).{3}|true|false|none|null")
_NUMBER = re.compile(r"[\d.]{1,9}")
_WORD = re.compile(r"[A-Za-z]{1,9}")
_LONGEST_ABBREVIATION = 5
_FIRST_LABEL = re.compile(r"[A-Za-z-]+\d[\w-]*(?=(?:\.[\w-]+){2,}$)")


def occurrences(text: str, values: Iterable[str]) -> Iterator[Span]:
    """A value that a longer word or number could hold by chance counts only when it is whole."""
    for value in _present(text, values):
        pattern = re.escape(value)
        if _NUMBER.fullmatch(value):
            pattern = rf"(?<!\w)(?<!\d\.){pattern}(?!\w|\.\d)"
        elif _WORD.fullmatch(value):
            pattern = rf"(?<!\w){pattern}(?!\w)"
        elif len(value) <= _LONGEST_ABBREVIATION:
            pattern = rf"(?<![^\W_]){pattern}(?![^\W_])"
        yield from (found.span() for found in re.finditer(pattern, text))


def whole_words(text: str, values: Iterable[str]) -> Iterator[Span]:
    for value in _present(text, values):
        yield from (
            found.span() for found in re.finditer(rf"(?<!\w){re.escape(value)}(?!\w)", text)
        )


def _present(text: str, values: Iterable[str]) -> set[str]:
    forms = (form for value in values for form in _printed_forms(value))
    return {form for form in forms if form in text and not _COMMONPLACE.fullmatch(form)}


def _printed_forms(value: str) -> Iterator[str]:
    yield value
    if (value.isascii() and value.isalnum()) or _COMMONPLACE.fullmatch(value):
        return
    yield from map(str.strip, value.splitlines())
    yield from (repr(value)[1:-1], json.dumps(value)[1:-1])
    yield from (encode(value, safe="", errors="replace") for encode in (quote, quote_plus))
    if host := _FIRST_LABEL.match(value):
        yield host[0]
