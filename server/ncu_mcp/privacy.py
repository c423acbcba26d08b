"""Keep host names, addresses, secrets and environment values out of replies."""

import re
from collections.abc import Callable, Iterable, Iterator

HIDDEN = "<hidden>"

_QUAD = r"(?:\d{1,3}\.){3}\d{1,3}"
# Four numbers between slashes, or after a name and a dash, are a version.
_IPV4 = rf"(?<![\w./-]){_QUAD}(?!\w|\.\w)|(?<=/){_QUAD}(?![\w/-]|\.\w)"
_HEX = r"[0-9a-fA-F]{1,4}"
_IPV6 = rf"(?<![\w:])(?:(?:{_HEX}:){{7}}{_HEX}|(?:{_HEX}:){{1,6}}(?::{_HEX}){{1,6}})(?![\w:])"
_URL_HOST = r"(?<=://)[^/\s]+"
_REMOTE_PATH = r"(?<![\w.-])[\w.-]{1,64}@[A-Za-z][\w.-]{0,252}(?=:[/~])"
_ADDRESS = re.compile("|".join((_URL_HOST, _REMOTE_PATH, _IPV4, _IPV6)))
# As opposed to `kernel.cu:1234`, which is a place in a file.
_HOST_AND_PORT = re.compile(
    r"(?<![\w./:-])[A-Za-z][\w.-]{2,252}"
    r"(?<!\.[ch])(?<!\.cu|\.py|\.cc|\.rs|\.jl)(?<!\.cuh|\.[ch]pp|\.f90):\d{4,5}(?![\w:]|\.\d)"
)
# Tokens that their issuers mark with a prefix, and HTTP's credentials.
_TOKEN = re.compile(
    r"\b(?:hf_|gh[opsur]_|github_pat_|glpat-|sk-|xox[abps]-|nvapi-|AKIA|eyJ)"
    r"(?=[\w-]{0,40}?[A-Za-z0-9]{16})[\w.-]+|(?<=\bBearer )\S{8,}"
)

_WORD_IN_NAME = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
# A word may end in one of the first, as APIKEY and PGPASSWORD do.
_SECRET_WORD = re.compile(
    r"[a-z]*(?:key|token|secrets?|pass|passw(?:or)?d|passphrase|credentials?)"
    r"|pat|pwd?|creds?|o?auth|authorization|cookie|dsn|jwt|webhook"
)
_HOST_WORD = re.compile(r"hosts?|hostname|nodelist|master|addr|address|endpoint|server|proxy")
_VARIABLE = re.compile(r"[A-Z_][A-Z0-9_]*")
_NUMBER = re.compile(r"[0-9]+(?:\.[0-9]+)?")
_SETS_VARIABLES = re.compile(r"(?:.*/)?env|-[ex]|--?g?env|--export")
# `name=value`, `--name value` and `name: value`, also within `bash -c "..."` or `--export=A=1`.
_NAME = re.compile(r"""(?<![\w.-])(?:([\w.-]{1,80}+)(?:=|["']?: ++)|(-[\w.-]{1,80}+) ++(?!-))""")
_VALUE = re.compile(r""""[^"]{0,999}"|'[^']{0,999}'|(?:Bearer |Basic )?\S+""")
# Shorter values, such as "0" or "on", identify nothing and occur everywhere.
_SHORTEST_SECRET = 4


def names_a_secret(name: str) -> bool:
    """For an option or a variable. In doubt it does, since hiding a value costs little."""
    return name != "PWD" and any(map(_SECRET_WORD.fullmatch, _words(name)))


def redact(text: str, hosts: Iterable[str] = ()) -> str:
    """For a report's own text, such as a range's name: hide only what is surely a host."""
    for host in _longest_first(hosts):
        if host in text:
            text = re.sub(rf"(?<!\w){re.escape(host)}(?!\w)", HIDDEN, text)
    return _ADDRESS.sub(HIDDEN, text)


def redact_output(text: str, secrets: Iterable[str] = ()) -> str:
    """For logs, from which nothing is selected: hide also what may be a host or a secret."""
    for secret in _longest_first(secrets):
        text = text.replace(secret, HIDDEN)
    text = _hide_values(_TOKEN.sub(HIDDEN, redact(text)), names_a_secret)
    return _HOST_AND_PORT.sub(HIDDEN, text)


def redact_command(argv: Iterable[str], secrets: Iterable[str] = ()) -> tuple[str, ...]:
    """Like `redact_output`, and also hide variables and the values of host options."""
    secrets = tuple(secrets)
    shown = []
    previous, in_environment = "", True
    for word in argv:
        name, equals, value = word.partition("=")
        is_assignment = bool(equals and re.fullmatch(r"[\w.-]+", name))
        # After the program, `N=4096` is its argument.
        is_a_size = not in_environment and _NUMBER.fullmatch(value) and not names_a_secret(name)
        if _is_private_option(previous, word):
            shown.append(HIDDEN)
        elif is_assignment and is_a_size:
            shown.append(word)
        elif is_assignment and _is_private(name):  # the value may hold spaces
            shown.append(f"{name}={HIDDEN}")
        else:
            shown.append(redact_output(_hide_values(word, _is_private), secrets))
        stays = in_environment and (is_assignment or word.startswith("-"))
        previous, in_environment = word, stays or bool(_SETS_VARIABLES.fullmatch(word))
    return tuple(shown)


def secrets_in(argv: Iterable[str]) -> Iterator[str]:
    """The values of a command's secret options, which its program may print."""
    return (value[0].strip("\"'") for value in _values(" ".join(argv), names_a_secret))


def _longest_first(secrets: Iterable[str]) -> list[str]:
    return sorted({s for s in secrets if len(s) >= _SHORTEST_SECRET}, key=len, reverse=True)


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORD_IN_NAME.findall(name)]


def _is_private(name: str) -> bool:
    names_a_host = name == "-H" or any(map(_HOST_WORD.fullmatch, _words(name)[-1:]))
    return names_a_host or names_a_secret(name) or bool(_VARIABLE.fullmatch(name))


def _is_private_option(option: str, value: str) -> bool:
    if not re.fullmatch(r"-[\w.-]+", option) or value.startswith("-"):
        return False
    # Slurm's `-w` and MPI's `-H` name nodes; a program's own are a width and a height.
    is_a_node = (option == "-w" or _is_private(option)) and not _NUMBER.fullmatch(value)
    return is_a_node or names_a_secret(option)


def _values(text: str, is_private: Callable[[str], bool]) -> Iterator[re.Match[str]]:
    position = 0
    while name := _NAME.search(text, position):
        position = name.end()
        value = _VALUE.match(text, position) if is_private(name[1] or name[2]) else None
        # Not a figure such as "time per token: 12 ms".
        if value and not (":" in name[0] and _NUMBER.fullmatch(value[0])):
            position = value.end()
            yield value


def _hide_values(text: str, is_private: Callable[[str], bool]) -> str:
    ends = [0, *(end for value in _values(text, is_private) for end in value.span()), len(text)]
    return HIDDEN.join(text[start:end] for start, end in zip(ends[::2], ends[1::2], strict=True))
