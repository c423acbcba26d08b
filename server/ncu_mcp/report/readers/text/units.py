"""From a printed unit to the base unit that a report stores. Prefixes are decimal."""

import re
import unicodedata
from functools import lru_cache

_PREFIXES = {"": 0, "k": 3, "K": 3, "M": 6, "G": 9, "T": 12, "P": 15}
_TIME_PREFIXES = {"": 0, "m": -3, "u": -6, "\u00b5": -6, "\u03bc": -6, "n": -9}
_SCALED = re.compile(r"([kKMGTP]?)(?:(bytes?|B)|[hH]z)")
_TIME = re.compile(r"([mu\u00b5\u03bcn]?)s(?:ec|econds?)?")
_COUNTED = re.compile(
    r"%|1|(?:block|cluster|cycle|inst|register|request|sample|sector|thread|warp)s?|branches|pass"
)


@lru_cache(maxsize=1024)
def to_base(unit: str) -> tuple[str, int]:
    """The base unit, and the power of ten that converts a value to it."""
    top, _, bottom = unicodedata.normalize("NFKC", unit).rstrip(".").partition("/")
    top, up = _scale(top, "ns", 9)
    bottom, down = _scale(bottom, "s", 0)
    if bottom == "byte":
        down = -down  # `ncu` prints 2,078 %/byte as 2.08 %/Kbyte
    base = f"{top}/{bottom}" if bottom else top
    return "hz" if base == "cycle/s" else base, up - down


def is_unit(word: str) -> bool:
    parts = word.split("/")
    return word != "1" and all(
        _COUNTED.fullmatch(part) or _SCALED.fullmatch(part) or _TIME.fullmatch(part)
        for part in parts
    )


def _scale(part: str, time_unit: str, time_exponent: int) -> tuple[str, int]:
    """Letter case can't mislead, as there are no megaseconds or millibytes. But `Mb` is bits."""
    lower = part.lower()
    if time := _TIME.fullmatch(lower):
        return time_unit, _TIME_PREFIXES[time[1]] + time_exponent
    spellings = (part,) if lower.endswith("b") else (lower, lower.capitalize())
    if scaled := next(filter(None, map(_SCALED.fullmatch, spellings)), None):
        return "byte" if scaled[2] else "hz", _PREFIXES[scaled[1]]
    return lower if _COUNTED.fullmatch(lower) else part, 0
