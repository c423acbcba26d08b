"""Find the values that a program's output names as secrets or hosts."""

import re
from collections.abc import Iterator

from ncu_mcp.safe_text.pairs import Pair, pairs
from ncu_mcp.safe_text.secret_names import (
    Hint,
    hint_of,
    is_secret,
    looks_like_a_password,
    names_a_host,
    words_of,
)
from ncu_mcp.safe_text.secret_shapes import looks_generated
from ncu_mcp.safe_text.spans import Span

# Tracebacks and compilers quote code, which names a secret without holding it.
_EXPRESSION = re.compile(
    r"(?=[^(\[]{3})[a-z_]+(?:(?:\.|::|->)[A-Za-z_]+)*[(\[].*[])]"
    r"|(?:self|args|cfg|config|os|torch)\.[a-z_]"
)
_STATEMENT = re.compile(r"[\w.]+ (?:[-+*/%^&]|//|<<|>>) [\w(]|.*;(?: |\r?$)", re.MULTILINE)
_LINE_START = re.compile(r"(?m)^[ \t|│>-]*\Z")
_MORE_WORDS = re.compile(r"(?>(?: (?![\w.-]+ ?[:=]|[(#|│])[^\s,]+)*)")
_REST_OF_LINE = re.compile(r"""[^\n"']*""")
_OPENS_A_BLOCK = re.compile(
    r"(?m)^(?P<indent> *+)(?P<name>[\w.-]{1,80}+): *+(?P<text>[|>][+-]?)?\r?\n"
    r"(?P<block>(?>(?:(?P=indent)(?: |- ).*\n?)+))"
)
_ITEM = re.compile(r"(?m)^ *+(?:- +|value: +|(?![\w.-]+:\s))(\S.*)")
_CELL = re.compile(r"[^\s|│┃║,]+(?: [^\s|│┃║,]+)*")
_HEADING = re.compile(r"[A-Za-z][A-Za-z_. -]{0,79}")
_RULE = re.compile(r"\W+")
_HOST_NAME = re.compile(r"(?i)(?!(?:none|null|true|false|localhost|cpu)\b)[a-z][\w.,:\[\]-]*")
_LONG_WORD = re.compile(r"[\w+-]{8,}")
_SHORTEST_TOKEN = 16
_LONGEST_INDENT = 80
_LONGEST_EXPRESSION = 200


def named_secrets(text: str) -> list[Span]:
    """With any other place in which the text repeats one."""
    found = pairs(text, _may_be_secret, lambda pair: _is_secret(text, pair))
    spans = [*(_extent(text, pair) for pair in found), *_in_blocks(text), *_in_columns(text)]
    values = {text[start:end].strip("\\\"'") for start, end in spans}
    repeats = (word for word in _LONG_WORD.finditer(text) if word[0] in values)
    return spans + [word.span() for word in repeats if looks_like_a_password(word[0])]


def named_hosts(text: str) -> Iterator[Span]:
    return (pair.span for pair in pairs(text, names_a_host, _is_a_host))


def _may_be_secret(name: str) -> bool:
    return hint_of(name) is not Hint.NONE


def _is_secret(text: str, pair: Pair) -> bool:
    hint = hint_of(pair.name, pair.word_before)
    window = pair.span[0], pair.span[0] + _LONGEST_EXPRESSION
    may_be_code = pair.joint.endswith(" = ") and hint is not Hint.SURE
    if _EXPRESSION.match(text, *window) or (may_be_code and _STATEMENT.match(text, *window)):
        return looks_generated(pair.value)
    if pair.is_loose:
        value = pair.value.strip("\\\"'")
        is_long = hint is not Hint.FAINT and value.isalnum() and len(value) >= _SHORTEST_TOKEN
        return (looks_like_a_password if hint is Hint.SURE or is_long else looks_generated)(value)
    is_setting = pair.joint == "=" or pair.name.startswith("-")
    before = "" if is_setting and hint is Hint.IN_PROSE else pair.word_before
    return is_secret(pair.name, pair.value, before, is_setting=is_setting)


def _extent(text: str, pair: Pair) -> Span:
    """On a line of its own, a value may hold spaces without being quoted."""
    start, end = pair.span
    if text[start] in "\\\"'[{(":
        return pair.span
    if "cookie" in words_of(pair.name):
        rest = _REST_OF_LINE.match(text, end)
    elif pair.is_loose or pair.name.startswith("-") or pair.joint == "=":
        return pair.span
    else:
        window = max(pair.name_start - _LONGEST_INDENT, 0), pair.name_start
        rest = _LINE_START.search(text, *window) and _MORE_WORDS.match(text, end)
    return start, rest.end() if rest else end


def _in_blocks(text: str) -> Iterator[Span]:
    """YAML's lists and texts, which stand below their name."""
    position = 0
    for line in re.finditer(r"(?m)^ *+([\w.-]{1,80}+):", text):
        if line.start() < position or hint_of(line[1]) not in (Hint.LIKELY, Hint.SURE):
            continue
        if opened := _OPENS_A_BLOCK.match(text, line.start()):
            position = opened.end()
            for item in _ITEM.finditer(text, *opened.span("block")):
                if opened["text"] or is_secret(line[1], item[1].rstrip(), is_setting=False):
                    yield item.span(1)


def _in_columns(text: str) -> Iterator[Span]:
    """Tables whose heading names the secret."""
    width, columns = 0, list[int]()
    for line in re.finditer(r".+", text):
        if _RULE.fullmatch(line[0]):
            continue
        cells = list(_CELL.finditer(text, *line.span()))
        if len(cells) == width and columns:
            yield from (cells[i].span() for i in columns if looks_like_a_password(cells[i][0]))
        elif len(cells) > 1 and all(_HEADING.fullmatch(cell[0]) for cell in cells):
            width = len(cells)
            columns = [i for i, cell in enumerate(cells) if hint_of(cell[0]) is Hint.SURE]
        else:
            columns = []


def _is_a_host(pair: Pair) -> bool:
    """CUDA programs also call the CPU the host, so after that word a plain one is no name."""
    value = pair.value.strip("\\\"'")
    if pair.is_loose or not _HOST_NAME.fullmatch(value):
        return False
    words = words_of(pair.name)
    is_plain = words[-1] in ("hostname", "nodelist") or (pair.name.isupper() and len(words) > 1)
    return is_plain or pair.joint == "=" or not value.replace("_", "").isalpha()
