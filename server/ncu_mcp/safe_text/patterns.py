"""Match names against a user's pattern, within a time limit."""

import fnmatch
import re
import time
from collections.abc import Iterable

from ncu_mcp.errors import NcuMcpError
from ncu_mcp.safe_text.quoting import code

_TIME_LIMIT_S = 1.0
_LONGEST_PATTERN = 1000
# Compiling unrolls counted repeats, so nested ones take memory before any time limit applies.
_MOST_REPEATS = 10_000

_REGEX_SIGN = re.compile(r"[\\^$|+(){}\[\]?*]")
_COUNT = re.compile(r"\{([^{}]*)\}")


class BadRegex(NcuMcpError):
    def __init__(self, pattern: str, why: object) -> None:
        super().__init__(
            f"Nothing contains {code(pattern, 80)}, and it is not a valid regex ({why}).",
            "Give part of a name, a glob such as dram__*, or a regex.",
        )


class TooCostly(NcuMcpError):
    def __init__(self, pattern: str) -> None:
        super().__init__(
            f"The pattern {code(pattern, 80)} takes too long to match.",
            "Avoid nested repeats, or give only a part of the name.",
        )


def matching(pattern: str, names: Iterable[str]) -> list[str]:
    """The names that match, ignoring case: as a substring, else as a glob, else as a regex.

    A glob must cover the whole name. `regex:` in front, as `ncu` writes it, forces a regex.
    """
    if len(pattern) > _LONGEST_PATTERN:
        raise NcuMcpError(
            f"The pattern is longer than {_LONGEST_PATTERN} characters.", "Give a shorter one."
        )
    names = list(names)
    if pattern.startswith("regex:"):
        return search(pattern.removeprefix("regex:"), names)
    folded = pattern.casefold()
    found = [name for name in names if folded in name.casefold()]
    if found or not _REGEX_SIGN.search(pattern):
        return found
    # "a.*b" is a valid glob too, but one that would miss most of what the regex finds.
    if ".*" not in pattern.removesuffix(".*"):
        found = [name for name in names if fnmatch.fnmatchcase(name.casefold(), folded)]
    if pattern.startswith(("*", "?")):
        return found or [name for name in names if fnmatch.fnmatchcase(name.casefold(), folded)]
    return found or search(pattern, names)


def search(pattern: str, names: Iterable[str], translation: str | None = None) -> list[str]:
    """It ignores case, except with a `translation` of the pattern from another syntax."""
    import regex

    if _repeats(translation or pattern) > _MOST_REPEATS:
        raise TooCostly(pattern)
    deadline = time.monotonic() + _TIME_LIMIT_S
    try:
        if translation is None:
            find = regex.compile(pattern, regex.IGNORECASE).search
        else:  # in version 1, a flag holds from its place to the end of its group, as in Perl
            find = regex.compile(translation, regex.VERSION1).search
        return [n for n in names if find(n, timeout=max(deadline - time.monotonic(), 1e-6))]
    except (TimeoutError, RecursionError, MemoryError):
        raise TooCostly(pattern) from None
    except (regex.error, ValueError, KeyError) as error:
        raise BadRegex(pattern, error) from None


def _repeats(pattern: str) -> int:
    product = 1
    for count in _COUNT.findall(pattern):
        least = re.sub(r"\D", "", count.partition(",")[0])
        product *= max(int(least or 1), 1)
    return product
