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
        return _search(pattern.removeprefix("regex:"), names)
    folded = pattern.casefold()
    found = [name for name in names if folded in name.casefold()]
    if found or not _REGEX_SIGN.search(pattern):
        return found
    # "a.*b" is a valid glob too, but one that would miss most of what the regex finds.
    if ".*" not in pattern.removesuffix(".*"):
        found = [name for name in names if fnmatch.fnmatchcase(name.casefold(), folded)]
    if pattern.startswith(("*", "?")):
        return found or [name for name in names if fnmatch.fnmatchcase(name.casefold(), folded)]
    return found or _search(pattern, names)


def _search(pattern: str, names: list[str]) -> list[str]:
    import regex

    if _repeats(pattern) > _MOST_REPEATS:
        raise _too_costly(pattern)
    deadline = time.monotonic() + _TIME_LIMIT_S
    try:
        search = regex.compile(pattern, regex.IGNORECASE).search
        return [n for n in names if search(n, timeout=max(deadline - time.monotonic(), 1e-6))]
    except (TimeoutError, RecursionError, MemoryError):
        raise _too_costly(pattern) from None
    except (regex.error, ValueError, KeyError) as error:
        raise NcuMcpError(
            f"Nothing contains {code(pattern, 80)}, and it is not a valid regex ({error}).",
            "Give part of a name, a glob such as dram__*, or a regex.",
        ) from None


def _repeats(pattern: str) -> int:
    product = 1
    for count in _COUNT.findall(pattern):
        least = re.sub(r"\D", "", count.partition(",")[0])
        product *= max(int(least or 1), 1)
    return product


def _too_costly(pattern: str) -> NcuMcpError:
    return NcuMcpError(
        f"The pattern {code(pattern, 80)} takes too long to match.",
        "Avoid nested repeats: give part of a name, or a glob such as dram__*.",
    )
