"""Keep host names, addresses and environment values out of replies."""

import re
from collections.abc import Iterable

HIDDEN = "<hidden>"

_QUAD = r"(?:\d{1,3}\.){3}\d{1,3}"
# Four numbers between slashes, or after a name and a dash, are a version.
_IPV4 = rf"(?<![\w./-]){_QUAD}(?!\w|\.\w)|(?<=/){_QUAD}(?![\w/-]|\.\w)"
_HEX = r"[0-9a-fA-F]{1,4}"
_IPV6 = rf"(?<![\w:])(?:(?:{_HEX}:){{7}}{_HEX}|(?:{_HEX}:){{1,6}}(?::{_HEX}){{1,6}})(?![\w:])"
_URL_HOST = r"(?<=://)[^/\s]+"
# As opposed to `kernel.cu:1234`, which is a place in a file.
_HOST_AND_PORT = (
    r"(?<![\w./:-])[A-Za-z][\w.-]{2,252}"
    r"(?<!\.[ch])(?<!\.cu|\.py|\.cc|\.rs|\.jl)(?<!\.cuh|\.[ch]pp|\.f90):\d{4,5}(?![\w:]|\.\d)"
)
_REMOTE_PATH = r"(?<![\w.-])[\w.-]{1,64}@[A-Za-z][\w.-]{0,252}(?=:[/~])"
_ADDRESS = re.compile("|".join((_URL_HOST, _REMOTE_PATH, _IPV4, _IPV6, _HOST_AND_PORT)))
_PRIVATE_WORD = (
    r"(?:hosts?|hostname|nodelist|master|addr|address|endpoint|server|proxy|token|password|secret"
    r"|(?:api|access)[-_]?key)"
)
_PRIVATE_OPTION = rf"-H|--?(?:[\w-]{{0,40}}[-_])?{_PRIVATE_WORD}"
_VARIABLE = rf"[A-Z_][A-Z0-9_]{{0,80}}|(?:[\w.]{{0,40}}[_.])?{_PRIVATE_WORD}"
# Also inside one word, as in `bash -c "A=1 ./app --token x"` and `--export=A=1,B=2`.
_PRIVATE_VALUE = re.compile(
    rf"((?<![\w.-])(?:(?:{_VARIABLE})=|(?:{_PRIVATE_OPTION})(?:=|[ ]+(?!-))))"
    r"""("[^"]*"|'[^']*'|\S+)"""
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
        name, equals, _ = word.partition("=")
        # Slurm's `-w` names nodes; a program's own `-w` is usually a width.
        names_nodes = previous == "-w" and word[:1].isalpha()
        if names_nodes or (re.fullmatch(_PRIVATE_OPTION, previous) and not word.startswith("-")):
            shown.append(HIDDEN)
        elif equals and re.fullmatch(_VARIABLE, name):  # the value may hold spaces
            shown.append(f"{name}={HIDDEN}")
        else:
            shown.append(redact(_PRIVATE_VALUE.sub(rf"\1{HIDDEN}", word), secrets))
        previous = word
    return tuple(shown)
