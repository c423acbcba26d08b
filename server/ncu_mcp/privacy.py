"""Keep host names, addresses and environment values out of replies."""

import re
from collections.abc import Iterable

HIDDEN = "<hidden>"

_IPV4 = r"(?<![\w.-])(?:\d{1,3}\.){3}\d{1,3}(?![\w/-]|\.\w)"
_HEX = r"[0-9a-fA-F]{1,4}"
_IPV6 = rf"(?<![\w:])(?:(?:{_HEX}:){{7}}{_HEX}|(?:{_HEX}:){{1,6}}(?::{_HEX}){{1,6}})(?![\w:])"
_URL_HOST = r"(?<=://)[^/\s]+"
_ADDRESS = re.compile(f"{_URL_HOST}|{_IPV4}|{_IPV6}")
_ASSIGNMENT = re.compile(r"((?:--export=\w+,)?[A-Z_][A-Z0-9_]*|\w+_proxy)=.*", re.DOTALL)
_PRIVATE_OPTION = re.compile(
    r"-H|--?(?:[\w-]*[-_])?(?:hosts?|hostname|nodelist|addr|address|endpoint|server|token|password"
    r"|secret|api[-_]?key)"
)
# Shorter values, such as "0" or "on", identify nothing and occur everywhere.
_SHORTEST_SECRET = 4


def redact(text: str, secrets: Iterable[str] = ()) -> str:
    """Hide addresses, and each of `secrets`, in `text`."""
    for secret in sorted(set(secrets), key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, HIDDEN)
    return _ADDRESS.sub(HIDDEN, text)


def redact_command(argv: Iterable[str], secrets: Iterable[str] = ()) -> tuple[str, ...]:
    """Like `redact`, and also hide `NAME=value` and the values of host and credential options."""
    secrets = tuple(secrets)
    shown = []
    previous = ""
    for word in argv:
        option, equals, _ = word.partition("=")
        if _PRIVATE_OPTION.fullmatch(previous) and not word.startswith("-"):
            shown.append(HIDDEN)
        elif assignment := _ASSIGNMENT.fullmatch(word):
            shown.append(f"{assignment[1]}={HIDDEN}")
        elif equals and _PRIVATE_OPTION.fullmatch(option):
            shown.append(f"{option}={HIDDEN}")
        else:
            shown.append(redact(word, secrets))
        previous = word
    return tuple(shown)
