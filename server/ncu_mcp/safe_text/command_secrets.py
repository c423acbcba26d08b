"""Find the private values in a command line, as a list of words or within a text."""

import re
from collections.abc import Callable, Iterable, Iterator

from ncu_mcp.safe_text.pairs import NEXT_OPTION, pairs
from ncu_mcp.safe_text.secret_names import is_plural, is_secret, names_a_host, words_of
from ncu_mcp.safe_text.secret_shapes import shaped_secrets
from ncu_mcp.safe_text.spans import Span, spans_of

Test = Callable[[str, str, str], bool]  # of a name, what joins it to its value, and the value

_VARIABLE = re.compile(r"[A-Z_][A-Z0-9_]*")
_NUMBER = re.compile(r"[0-9]+(?:\.[0-9]+)?")
_SETS_VARIABLES = re.compile(r"(?:.*/)?env|-[ex]|--?g?env|--export")
_LOGIN_OPTION = re.compile(r"-[uU]|--?(?:\w+-)?(?:user|login)")
_LOGIN = re.compile(r"""["']?(?![0-9]+:[0-9]+$|[A-Za-z]:[\\/])[^\s:/]+:[^:].*""")
# ncu's filters hold names and patterns such as `regex:token:2`, which only look like pairs.
_FILTER_OPTION = re.compile(r"--(?:kernel-(?:name|id)|nvtx-(?:in|ex)clude|range-filter)")

# One letter says nothing, so it takes the program's name to know that a password follows.
_GAP = r"""(?:\0|['"]?,? ++['"]?)"""
_BEFORE_A_PASSWORD = {
    r"mysql\w*|mariadb[\w-]*|7z[ar]?|(?:un)?rar": "-p",
    r"sshpass|mongo\w*|login": f"-p{_GAP}?",
    r"redis-cli": f"-a{_GAP}",
    r"(?:un)?zip|sqlcmd|ipmitool": f"-P{_GAP}",
}
_SHORT_PASSWORD_OPTIONS = (
    *(
        rf"""(?<![\w.-])(?:{program})(?=[\0 '"])[^\n;&|]{{0,300}}?(?<=[\0 '"]){option}"""
        for program, option in _BEFORE_A_PASSWORD.items()
    ),
    # For any other program, a value that has all that a password is asked to have.
    r"""(?<![^\s\0'"])-p(?=\w{0,40}?[A-Z])(?=\w{0,40}?[a-z])(?=\w{0,40}?\d)(?=[^\s\0=/]{8})""",
)
_WORD_IN_TEXT = r"""(?P<it>'[^'\n]*+'|"[^"\n]*+"|[^\s'"\0]++)"""
_SHORT_PASSWORDS = tuple(re.compile(option + _WORD_IN_TEXT) for option in _SHORT_PASSWORD_OPTIONS)


def is_a_secret(name: str, joint: str, value: str) -> bool:
    if _LOGIN_OPTION.fullmatch(name):
        return bool(_LOGIN.fullmatch(value))
    return is_secret(name, value, is_setting=":" not in joint)


def is_private(name: str, joint: str, value: str) -> bool:
    """A secret, a host or a variable."""
    # Slurm's `-w` and MPI's `-H` name nodes; a program's own are a width and a height.
    is_for_hosts = name in ("-w", "-H") or names_a_host(name)
    is_a_host = is_for_hosts and not (_NUMBER.fullmatch(value) or value.startswith("-"))
    is_a_figure = ":" in joint and _NUMBER.fullmatch(value)
    is_a_variable = _VARIABLE.fullmatch(name) and joint != ":" and not is_a_figure
    return bool(is_a_host or is_a_variable) or is_a_secret(name, joint, value)


def passwords_of_commands(text: str) -> Iterator[Span]:
    """Where a text quotes a command: `curl -u name:password` and `mysql -pPASSWORD`."""
    yield from _values(text, is_a_secret, lambda name: bool(_LOGIN_OPTION.fullmatch(name)))
    for pattern in _SHORT_PASSWORDS:
        yield from spans_of(pattern, text)


def arguments(argv: Iterable[str], test: Test) -> Iterator[tuple[str, list[Span]]]:
    """Each word, with the spans of its plain secrets and of the values that pass `test`."""
    words = list(argv)
    passwords = _short_passwords(words)
    option, in_environment = "", True
    for number, word in enumerate(words):
        name, equals, value = word.partition("=")
        is_assignment = bool(equals and re.fullmatch(r"[\w.-]+", name))
        is_a_value = bool(option and not re.match(NEXT_OPTION, word)) and test(option, " ", word)
        is_a_filter = _FILTER_OPTION.fullmatch(option) or _FILTER_OPTION.fullmatch(name)
        spans: Iterable[Span]
        if is_a_value:
            spans = [(0, len(word))]
        elif is_assignment and not in_environment and _NUMBER.fullmatch(value):
            spans = _values(word, is_a_secret)  # `N=4096` is the program's argument
        elif is_assignment and test(name, equals, value):
            spans = [(len(name) + 1, len(word))]
        else:
            spans = _values(word, test)
        yield (
            word,
            [] if is_a_filter else [*spans, *shaped_secrets(word), *passwords.get(number, ())],
        )
        if re.fullmatch(r"-[\w.-]+", word):
            option = word
        elif not (is_a_value and is_plural(words_of(option))):  # a list goes on
            option = ""
        stays = in_environment and (is_assignment or word.startswith("-"))
        in_environment = stays or bool(_SETS_VARIABLES.fullmatch(word))


def _values(text: str, test: Test, matters: Callable[[str], bool] = bool) -> Iterator[Span]:
    found = pairs(text, matters, lambda p: not p.is_loose and test(p.name, p.joint, p.value))
    return (pair.span for pair in found)


def _short_passwords(words: list[str]) -> dict[int, list[Span]]:
    """By the number of their word."""
    line = "\0".join(words)
    found: dict[int, list[Span]] = {}
    for start, end in (span for pattern in _SHORT_PASSWORDS for span in spans_of(pattern, line)):
        number, offset = line.count("\0", 0, start), line.rfind("\0", 0, start) + 1
        is_whole_word = line[offset:start] in ("", "-p")
        last = len(words[number]) if is_whole_word else end - offset
        found.setdefault(number, []).append((start - offset, last))
    return found
