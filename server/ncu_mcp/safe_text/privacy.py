"""Keep host names, addresses, secrets and environment values out of replies."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache

HIDDEN = "<hidden>"

_OCTET = r"(?:25[0-5]|2[0-4]\d|1?\d?\d)"
_QUAD = rf"(?!0){_OCTET}(?:\.{_OCTET}){{3}}"
# Four numbers between slashes, or after a name and a dash, are a version.
_IPV4 = rf"(?<![\w./-]){_QUAD}(?!\w|\.\w)|(?<=/){_QUAD}(?![\w/-]|\.\w)"
# Only the blocks that are in use, since `ac::add` is a valid address too.
_IPV6 = (
    r"(?i:(?<![\w:])(?:[23][0-9a-f]{3}|f[cd][0-9a-f]{2}|fe80)"
    r"(?:(?::[0-9a-f]{1,4}){7}|(?::[0-9a-f]{1,4}){0,5}:(?::[0-9a-f]{1,4}){1,6})(?![\w:]))"
)
_URL_HOST = r"(?<=://)(?:[^\s:/@]{1,64}:[^\s@]{1,200}@)?[^/\s]+"
_REMOTE_PATH = r"(?<![\w.-])[\w.-]{1,64}@[A-Za-z][\w.-]{0,252}(?=:[/~])"
_ADDRESS = re.compile(f"{_URL_HOST}|{_REMOTE_PATH}|(?P<bare>{_IPV4}|{_IPV6})")
# What tells an address from the number of a block or a layer, before it and from its start on.
_BEFORE_AN_ADDRESS = re.compile(r"(?i)(?:@|\b(?:from|to|host|ip|addr(?:ess)?|peer|server)\W{1,3})$")
_PLAINLY_AN_ADDRESS = re.compile(rf"192\.168\.|172\.|127\.0\.|fe80:|2001:|{_QUAD}:\d{{4}}")
# As opposed to `kernel.cu:1234`, which is a place in a file.
_HOST_AND_PORT = re.compile(
    r"(?<![\w./:-])[A-Za-z][\w.-]{2,252}"
    r"(?<!\.[ch])(?<!\.cu|\.py|\.cc|\.rs|\.jl)(?<!\.cuh|\.[ch]pp|\.f90):\d{4,5}(?![\w:]|\.\d)"
)
# Tokens that their issuers mark with a prefix, HTTP's credentials, and `user:password@host`.
_TOKEN = re.compile(
    r"\b(?:hf_|gh[opsur]_|github_pat_|glpat-|sk-|xox[abps]-|nvapi-|AKIA|eyJ)"
    r"(?=[\w-]{0,40}?[A-Za-z0-9]{16})[\w.-]+|(?<=\bBearer )\S{8,}"
    r"|(?<![\w.:-])[\w.-]{1,64}:[^\s/@]{1,200}@(?!sha[0-9]+:)[\w.-]+"
)

_WORD_IN_NAME = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
# A word may end in one of the first, as APIKEY and PGPASSWORD do.
_SECRET_WORD = re.compile(
    r"[a-z]*(?:(?:key|token|secret|credential|pass(?:w|wd|word|phrase|code))s?|pass|pswd?|pw)"
    r"|pat|pwd|creds?|o?auth|authorization|bearer|cookies?|dsn|jwt|webhooks?|sig|sas|t?otp"
)
# These hold a password among other things.
_CONNECTION = re.compile(r"(?i:conn(?:ection)?[_.-]?str)|^[A-Z0-9_]*_UR[LI]S?$")
# Programs also sort keys, generate tokens and make passes.
_EVERYDAY_WORD = re.compile(r"keys?|tokens?|(?:by|low|high|multi)?pass|sig")
_PLURALS = frozenset({"keys", "tokens"})
_COUNT_WORD = re.compile(r"n|num|max|min|total|per|count|len|length|size|dim|bits|heads")
_ACCESS_WORD = re.compile(r"api|access|private|license")
_HOST_WORD = re.compile(r"hosts?|hostname|nodelist|master|addr|address|endpoint|server|proxy")
_VARIABLE = re.compile(r"[A-Z_][A-Z0-9_]*")
_NUMBER = re.compile(r"[0-9]+(?:\.[0-9]+)?")
_FIGURES = re.compile(r"(?:[0-9]{1,12}+(?:[.,_e^x]|<<|[kKMG]\b)?)++")
_SETS_VARIABLES = re.compile(r"(?:.*/)?env|-[ex]|--?g?env|--export")
_LOGIN_OPTION = re.compile(r"-[uU]|--?(?:\w+-)?(?:user|login)")
_LOGIN = re.compile(r"""["']?(?![0-9]+:[0-9]+$|[A-Za-z]:[\\/])[^\s:/]+:[^:].*""")
# Anything else that starts with a dash can be a password.
_NEXT_OPTION = r"(?:--[a-z][a-z0-9_.-]*+|-[A-Za-z]|--)(?![^\s=])"
# `name=value`, `--name value`, `name: value` and JSON, also within `bash -c "..."`.
_NAME = re.compile(
    rf"""(?<![\w.-])(?P<name>-u(?=[\w.@-]{{1,64}}:)|(?P<option>-)?+[\w.-]{{1,80}}+)
    (?P<joint>=|\ =\ |(?P<quote>\\?["'])\ ?:\s*+|:\ ++|:(?![:/]|[0-9]+\b)
    |(?(option)\ ++(?!{_NEXT_OPTION})|(?<=-u)))""",
    re.VERBOSE,
)
_ENCLOSED = (
    r""""(?:\\.|[^"\\]){0,999}+"|\\"[^"]{0,999}+"|'[^']{0,999}+'"""
    r"|\[[^]]{0,999}+](?![\w-])|\{[^}]{0,999}+}(?![\w-])"
)
_VALUE = re.compile(rf"{_ENCLOSED}|(?:Bearer |Basic |Token )?\S+")
_JSON_VALUE = re.compile(rf"{_ENCLOSED}|[^\s,}}]+")
# Shorter values, such as "0" or "on", identify nothing and occur everywhere.
_SHORTEST_SECRET = 4
_LONGEST_TESTED = 200

_Test = Callable[[str, str, str], bool]  # of a name, what joins it to its value, and the value


@lru_cache(maxsize=1024)
def names_a_secret(name: str) -> bool:
    """For an option or a variable. In doubt it does, since hiding a value costs little."""
    words = _words(name)
    if any(map(_COUNT_WORD.fullmatch, words)):
        words = [word for word in words if word not in _PLURALS]
    has_a_secret_word = name != "PWD" and any(map(_SECRET_WORD.fullmatch, words))
    return has_a_secret_word or bool(_CONNECTION.search(name))


def redact(text: str, hosts: Iterable[str] = ()) -> str:
    """For a report's own text, such as a metric's value: hide its hosts and any address."""
    return _ADDRESS.sub(HIDDEN, _hide_hosts(text, hosts))


def redact_name(name: str, hosts: Iterable[str] = ()) -> str:
    """For a name that users select by: hide only what can't be anything but a host."""

    def shown(found: re.Match[str]) -> str:
        text, start = found.string, found.start()
        is_announced = _BEFORE_AN_ADDRESS.search(text, max(start - 12, 0), start)
        is_sure = not found["bare"] or is_announced or _PLAINLY_AN_ADDRESS.match(text, start)
        return HIDDEN if is_sure else found[0]

    return _ADDRESS.sub(shown, _hide_hosts(name, hosts))


def redact_output(text: str, secrets: Iterable[str] = ()) -> str:
    """For logs, from which nothing is selected: hide also what may be a host or a secret."""
    for secret in _longest_first(secrets):
        text = text.replace(secret, HIDDEN)
    text = _hide(text, _values(text, _is_secret))
    return _HOST_AND_PORT.sub(HIDDEN, _TOKEN.sub(HIDDEN, redact(text)))


def redact_command(argv: Iterable[str], secrets: Iterable[str] = ()) -> tuple[str, ...]:
    """Like `redact_output`, and also hide variables and the values of host options."""
    secrets = tuple(secrets)
    return tuple(
        redact_output(_hide(word, spans), secrets) for word, spans in _arguments(argv, _is_private)
    )


def secrets_in(argv: Iterable[str]) -> Iterator[str]:
    """The values of a command's secret options, which its program may print."""
    for word, spans in _arguments(argv, _is_secret):
        for value in (word[start:end].strip("\\\"'") for start, end in spans):
            yield value
            yield from re.findall(r"""(?<=[:,"'])[^\s:,"'\\/]+(?=[]},"'\\]|$)""", value)


def _longest_first(secrets: Iterable[str]) -> list[str]:
    return sorted({s for s in secrets if len(s) >= _SHORTEST_SECRET}, key=len, reverse=True)


def _hide_hosts(text: str, hosts: Iterable[str]) -> str:
    for host in _longest_first(hosts):
        if host in text:
            text = re.sub(rf"(?<!\w){re.escape(host)}(?!\w)", HIDDEN, text)
    return text


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORD_IN_NAME.findall(name)]


def _is_secret(name: str, joint: str, value: str) -> bool:
    if _LOGIN_OPTION.fullmatch(name):
        return bool(_LOGIN.fullmatch(value))
    return names_a_secret(name) and not _is_a_figure(_words(name), joint, value)


def _is_a_figure(words: Sequence[str], joint: str, value: str) -> bool:
    """As in `--keys 1000000`, `--key-size 4096`, `--pass 2` and "time per token: 12.5 ms"."""
    telling = [w for w in words if _SECRET_WORD.fullmatch(w) or _ACCESS_WORD.fullmatch(w)]
    if not (_FIGURES.fullmatch(value) and all(map(_EVERYDAY_WORD.fullmatch, telling))):
        return False
    counts = _PLURALS.issuperset(telling) or any(map(_COUNT_WORD.fullmatch, words))
    return counts or joint.startswith(":") or len(value) < _SHORTEST_SECRET


def _is_private(name: str, joint: str, value: str) -> bool:
    # Slurm's `-w` and MPI's `-H` name nodes; a program's own are a width and a height.
    names_a_host = name in ("-w", "-H") or any(map(_HOST_WORD.fullmatch, _words(name)[-1:]))
    is_a_host = names_a_host and not (_NUMBER.fullmatch(value) or value.startswith("-"))
    is_a_figure = ":" in joint and _NUMBER.fullmatch(value)
    is_a_variable = _VARIABLE.fullmatch(name) and joint != ":" and not is_a_figure
    return bool(is_a_host or is_a_variable) or _is_secret(name, joint, value)


def _arguments(argv: Iterable[str], test: _Test) -> Iterator[tuple[str, list[tuple[int, int]]]]:
    """Each word, with the spans of the values in it that pass `test`. They may hold spaces."""
    option, in_environment = "", True
    for word in argv:
        name, equals, value = word.partition("=")
        is_assignment = bool(equals and re.fullmatch(r"[\w.-]+", name))
        is_a_value = bool(option and not re.match(_NEXT_OPTION, word)) and test(option, " ", word)
        if is_a_value:
            yield word, [(0, len(word))]
        elif is_assignment and not in_environment and _NUMBER.fullmatch(value):
            yield word, list(_values(word, _is_secret))  # `N=4096` is the program's argument
        elif is_assignment and test(name, equals, value):
            yield word, [(len(name) + 1, len(word))]
        else:
            yield word, list(_values(word, test))
        if re.fullmatch(r"-[\w.-]+", word):
            option = word
        elif not (is_a_value and _PLURALS.intersection(_words(option))):  # a list goes on
            option = ""
        stays = in_environment and (is_assignment or word.startswith("-"))
        in_environment = stays or bool(_SETS_VARIABLES.fullmatch(word))


def _values(text: str, test: _Test) -> Iterator[tuple[int, int]]:
    position = 0
    while found := _NAME.search(text, position):
        position = found.end()
        pattern = _JSON_VALUE if found["quote"] else _VALUE
        # A bounded look first, or a long word with many names in it would be read once for each.
        start = pattern.match(text, position, position + _LONGEST_TESTED)
        if start and test(found["name"], found["joint"], start[0]):
            value = pattern.match(text, position) or start
            position = value.end()
            yield value.span()


def _hide(text: str, spans: Iterable[tuple[int, int]]) -> str:
    ends = [0, *(end for span in spans for end in span), len(text)]
    return HIDDEN.join(text[start:end] for start, end in zip(ends[::2], ends[1::2], strict=True))
