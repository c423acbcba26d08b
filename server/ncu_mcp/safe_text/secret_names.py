"""Judge whether a value is private, from its name and its look.

Programs also sort keys, generate tokens and make passes. So the less a name says, the more its
value must look like a secret.
"""

import re
from collections.abc import Sequence
from enum import Enum, auto
from functools import lru_cache

from ncu_mcp.safe_text.secret_shapes import looks_generated

_WORD_IN_NAME = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
# A word may end in one of the first, as APIKEY and PGPASSWORD do.
_SECRET_WORD = re.compile(
    r"[a-z]*(?:(?:key|token|secret|credential|pass(?:w|wd|word|phrase|code))s?|pass|pswd?|pw)"
    r"|pat|pwd|creds?|o?auth|authorization|bearer|cookies?|dsn|jwt|webhooks?|sig|signature|sas|t?otp"
)
# These hold a password among other things.
_CONNECTION = re.compile(r"(?i:conn(?:ection)?[_.-]?str)")
_URL_VARIABLE = re.compile(r"[A-Z0-9_]*_UR[LI]S?")
_EVERYDAY_WORD = re.compile(
    r"(?:sub|hot|mon|tur)?keys?|tokens?|(?:by|low|high|band|multi|sub|com)?pass|sig|signature"
)
_COUNT_WORD = re.compile(r"n|num|max|min|total|per|count|len|length|size|dim|bits|heads")
_ACCESS_WORD = re.compile(
    r"api|access|private|licen[cs]e|session|refresh|account|client|db|master|admin|app|service"
    r"|secret|auth|bearer|encryption|signing|ssh|wandb|hf|hub|aws|openai|github"
)
# Before a key, a token or a pass, these say that it opens nothing.
_EVERYDAY_KIND = re.compile(
    r"(?:for|back)ward|fwd|bwd|first|second|last|next|warmup|compiler?|render|low|high|running"
    r"|pad(?:ding)?|[be]os|eo[dt]|unk|sep|cls|mask|stop|start|end|special|prompt|input|output|image"
    r"|sort(?:ing)?|cache|primary|foreign|full|past|text|label|metric|dict|kernel"
    r"|missing|unexpected|unknown|duplicate|expected|ignored?"
)
# After a secret's word, these name something about it.
_ATTRIBUTE = re.compile(
    r"(?:file|path|dir|name|d?type|mode|method|format|shape|size|length|state|layer|weight|kernel"
    r"|round|step|time|error|id)s?|len|count|dim|bits|heads|mask|cache|proj|index|idx|status|rate"
    r"|timeout|expiry|manager|enabled|required|sorted"
)
_EXCEPTION = re.compile(r"\w(?:Error|Exception|Warning)$")
_HOST_WORD = re.compile(r"hosts?|hostname|nodelist|master|addr|address|endpoint|server|proxy")

_NO_VALUE = re.compile(
    r"(?i)\W*|<[^<>]*>|\$\{?[A-Z_]+}?|none|null|nil|true|false|yes|no|on|off|n/a|auto|default|str"
    r"|not|(?:un)?set|(?:in)?valid|missing|required|empty|expired|denied|please|ok|done|error"
    r"|fail(?:ed|ure)?|pass(?:ed)?|success|skipped|running|found|(?:en|dis)abled|unable|cannot|file"
    r"|(?:for|back)ward|fwd|bwd|(?-i:SIG[A-Z]{3,4})"
)
_FIGURES = re.compile(r"(?>(?:[-(\[ ]*+[0-9]{1,12}+(?>(?:[.,_e^x%)\]]|<<|[kKMG]\b|[mun]?s\b)*))+)")
_NAME_IN_CODE = re.compile(r"[a-z]+\d{0,3}(?:[._](?:[a-z]+\d{0,3}|\d{1,3}))+")
_DIGIT_OR_SYMBOL = re.compile(r"[0-9!@#$%^&*+]")
_SHORTEST_PIN = 4
_SHORTEST_PASSWORD = 6


class Hint(Enum):
    """How strongly a name suggests a secret."""

    NONE = auto()  # `lr`, `KeyError`
    FAINT = auto()  # `pad_token`, `password_file`
    IN_PROSE = auto()  # "invalid token"
    LIKELY = auto()  # `token`, `comet_key`
    SURE = auto()  # `password`, "API key"


@lru_cache(maxsize=1024)
def names_a_secret(name: str) -> bool:
    """For a variable whose value is at hand. In doubt it does, since hiding one costs little."""
    words = words_of(name)
    if any(map(_COUNT_WORD.fullmatch, words)):
        words = [word for word in words if word not in ("keys", "tokens")]
    has_a_secret_word = name != "PWD" and any(map(_SECRET_WORD.fullmatch, words))
    return has_a_secret_word or bool(_CONNECTION.search(name) or _URL_VARIABLE.fullmatch(name))


def names_a_host(name: str) -> bool:
    return any(map(_HOST_WORD.fullmatch, words_of(name)[-1:]))


@lru_cache(maxsize=1024)
def hint_of(name: str, word_before: str = "") -> Hint:
    if _CONNECTION.search(name):
        return Hint.SURE
    words = words_of(name)
    places = [place for place, word in enumerate(words) if _SECRET_WORD.fullmatch(word)]
    if not places and words[-1:] == ["login"]:
        return Hint.FAINT
    if not places or name == "PWD" or _EXCEPTION.search(name):
        return Hint.NONE
    before = words[: places[-1]] or words_of(word_before)
    has_access = any(map(_ACCESS_WORD.fullmatch, before))
    if places[-1] < len(words) - 1 and _ATTRIBUTE.fullmatch(words[-1]):
        return Hint.LIKELY if has_access and words[-1] == "id" else Hint.FAINT
    if not all(_EVERYDAY_WORD.fullmatch(words[place]) for place in places):
        return Hint.SURE
    if has_access:
        return Hint.SURE
    if any(map(_COUNT_WORD.fullmatch, before + words)) or any(
        map(_EVERYDAY_KIND.fullmatch, before)
    ):
        return Hint.FAINT
    return Hint.IN_PROSE if word_before and len(words) == 1 else Hint.LIKELY


def is_secret(name: str, value: str, word_before: str = "", *, is_setting: bool = True) -> bool:
    """`is_setting` is false for a label in a log, after which a number is a measurement."""
    hint, value = hint_of(name, word_before), value.strip("\\\"'")
    if hint is Hint.NONE or _NO_VALUE.fullmatch(value) or value == name:
        return False
    if hint is Hint.SURE or looks_generated(value):
        return True
    words = words_of(name)
    is_a_tuple = value.startswith("(") and ", " in value
    is_of_a_function = "signature" in words and not is_setting
    if hint is Hint.FAINT or is_a_tuple or is_of_a_function:
        return False
    if _FIGURES.fullmatch(value):
        return is_setting and len(value) >= _SHORTEST_PIN and not is_plural(words)
    if hint is Hint.IN_PROSE:
        return looks_like_a_password(value)
    is_looked_up = len(words) == 1 and "token" not in words and _NAME_IN_CODE.fullmatch(value)
    return not is_looked_up


def looks_like_a_password(value: str) -> bool:
    """As opposed to a word of a sentence, a figure or a name in code."""
    if _FIGURES.fullmatch(value) or _NAME_IN_CODE.fullmatch(value) or " " in value:
        return False
    is_mixed = _DIGIT_OR_SYMBOL.search(value) and any(map(str.isalpha, value))
    return bool(is_mixed and len(value) >= _SHORTEST_PASSWORD) or looks_generated(value)


def is_plural(words: Sequence[str]) -> bool:
    return "keys" in words or "tokens" in words


def words_of(name: str) -> list[str]:
    return [word.lower() for word in _WORD_IN_NAME.findall(name)]
