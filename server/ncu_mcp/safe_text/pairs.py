"""Find the names in a text, and the value that stands beside each."""

import re
from collections.abc import Callable, Iterator

from msgspec import Struct

from ncu_mcp.safe_text.spans import Span

# Anything else that starts with a dash can be a password.
NEXT_OPTION = r"(?:--[a-z][a-z0-9_.-]*+|-[A-Za-z]|--)(?![^\s=])"

_NAME = re.compile(r"(?<![\w.-])(?:-u(?=[\w.@-]{1,64}:)|[\w-](?>(?:[\w-]|\.(?=\w)){0,79}))")
_WORD_BEFORE = re.compile(r"(?<!\S)(?!INFO|DEBUG|WARN|ERROR)([A-Za-z][\w*&]*) \Z")
_QUOTE = r"""(?:\\?["'`])"""
_JOINT = re.compile(
    rf"""(?>{_QUOTE}?)\]?+(?:
        (?:[ \t]*+(?:=>|->|:=|=(?!=)|:(?!:|//)|[|│┃║]|[.·_-]{{2,}}+:?)[ \t]*+
          | \ *+\t[ \t]*+ | \ {{2,}}+ | >(?=[^<>\n]{{1,999}}+</))
      | (?P<loose>,\ ?|(?:\ (?:is|was|set|to|provided|used|given|value)\b){{1,3}}:?\ ++|\ )
    )|(?<=-u)""",
    re.VERBOSE,
)
# As in `name: API_KEY, value: ...`
_RECORD_START = re.compile(rf"(?i)(?:name|key){_QUOTE}?[:=] ?{_QUOTE}?\Z")
_RECORD_JOINT = re.compile(rf"(?i){_QUOTE}?,?\s{{0,80}}+{_QUOTE}?value{_QUOTE}?[:=] *+")
_LABEL_OF_A_RECORD = re.compile(r'key="[A-Za-z_.]{1,80}" value=')
_ENCLOSED = (
    r"""(?:[bu]|\w{1,20}\()?(?P<quoted>"(?>(?:\\.|[^"\\\n])*)"|\\"[^"\n]*+"|'[^'\n]*+')"""
    r"|\[[^]]{0,999}+](?![\w-])|\{[^}\n]{0,999}+}(?![\w-])|\([^)\n]{0,999}+\)(?![\w-])"
)
_SCHEME = r"(?>(?:Bearer|Basic|Token) |)"
# A bare value ends before the next pair, or the mark that closes its cell or its element.
_NEXT_PAIR = rf"[,;&](?:[\w.-]{{1,80}}+=|{_QUOTE}[\w.-]{{1,80}}+{_QUOTE} ?:)"
_BARE = rf"(?>(?:(?!{_NEXT_PAIR}|</|[|│┃║](?:\w{{1,20}}+)?(?:[|\s]|$))\S)+)"
_VALUE = re.compile(rf"{_ENCLOSED}|{_SCHEME}(?P<bare>{_BARE})")
_CLOSERS = ",;.)]}'\"`"
_LONGEST_TESTED = 200
_LONGEST_WORD = 40


class Pair(Struct, frozen=True):
    name: str
    word_before: str
    joint: str
    is_loose: bool  # joined only as the words of a sentence or a list are
    value: str
    name_start: int
    span: Span


def pairs(
    text: str, matters: Callable[[str], bool], test: Callable[[Pair], bool]
) -> Iterator[Pair]:
    """Those whose name `matters`, and that pass `test`."""
    position = 0
    while name := _NAME.search(text, position):
        position = name.end()
        if not (matters(name[0]) and (joint := _joint(name))):
            continue
        # A bounded look first, or a long word with many names in it would be read once for each.
        pair = _pair(name, joint, joint.end() + _LONGEST_TESTED)
        if pair and test(pair):
            yield (whole := _pair(name, joint, len(text)) or pair)
            position = whole.span[1]


def _joint(name: re.Match[str]) -> re.Match[str] | None:
    text, (start, end) = name.string, name.span()
    if text.endswith("://", 0, start) or _LABEL_OF_A_RECORD.match(text, start):
        return None
    record = _RECORD_JOINT.match(text, end)
    is_label = record and name[0].lower() in ("key", "name")
    if record and not is_label and _RECORD_START.search(text, max(start - _LONGEST_WORD, 0), start):
        return record
    return _JOINT.match(text, end)


def _pair(name: re.Match[str], joint: re.Match[str], limit: int) -> Pair | None:
    text, start = name.string, name.start()
    is_option = name[0].startswith("-")
    value = _VALUE.match(text, joint.end(), limit)
    if not value or (is_option and re.match(NEXT_OPTION, value[0].strip("'\""))):
        return None
    first, last = value.span(value.lastgroup or 0)
    if value["bare"]:
        last = first + len(value["bare"].rstrip(_CLOSERS))
    before = _WORD_BEFORE.search(text, max(start - _LONGEST_WORD, 0), start)
    is_tuple = "," in joint[0] and text.endswith(("('", '("'), 0, start)
    is_loose = joint.lastgroup == "loose" and not (is_option or is_tuple)
    word = before[1] if before and not is_option else ""
    return Pair(name[0], word, joint[0], is_loose, text[first:last], start, (first, last))
