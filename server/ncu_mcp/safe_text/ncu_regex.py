"""A pattern as `ncu` reads it: Perl's syntax in Boost's dialect, which is not Python's.

It is translated piece by piece. What `re.escape` writes means the same in both.
"""

import re
import string
from collections.abc import Iterable, Iterator
from itertools import pairwise

from ncu_mcp.safe_text.patterns import BadRegex, TooCostly, search

_CHARACTER = r"\\x\{[0-9a-fA-F]{1,5}\}|\\x[0-9a-fA-F]{1,2}|\\0[0-7]{0,3}|\\c.|\\.|[^\\]"
_CLASS = r"\\[pP](?:\{\w*\}|.)|\\(?i:[dhlsuvw])"
_PIECE = re.compile(
    rf"""\\Q(?P<quoted>.*?)(?:\\E|\Z)
    | (?P<comment>\(\?\#[^)]*\))
    | (?P<class>{_CLASS})
    | (?P<anchor>\\[<>`'zZAbBGKCXR]|\[\[:[<>]:\]\])
    | \[(?P<set>\^?+\]?+(?>(?:\[:\^?\w+:\]|\\.|[^]\\])*))\]
    | (?P<reference>\\[gk](?:[{{<']-?\w+[}}>']|-?\d+)|\\[1-9]\d*)
    | \(\?[<'](?P<name>\w+)[>']
    | (?P<pythons>\(\?P[<=]|\(\?(?!R\))[A-Za-z-]*[^\W\dimsx][A-Za-z-]*[:)])
    | (?P<count>\{{\ *\d+\ *(?:,\ *\d*\ *)?\}})
    | (?P<syntax>\(\?(?:<?[=!]|[imsx-]*[:)]|P?>|&|[-+]\d|\(\w+\)|)
        | \(\*\w+\)|[().^$*+?|[\ \#]|\\[Ngk]|\\\Z)
    | (?P<character>{_CHARACTER})""",
    re.VERBOSE | re.DOTALL,
)
_MEMBER = re.compile(
    rf"(?P<class>\[:\^?\w+:\]|{_CLASS})(?P<dash>-(?!\Z))?|(?P<character>{_CHARACTER})", re.DOTALL
)
_START, _END = r"\b(?=\w)", r"\b(?<=\w)"
_ANCHORS = {r"\<": _START, "[[:<:]]": _START, r"\>": _END, "[[:>:]]": _END}
_ANCHORS |= {r"\`": r"\A", r"\'": r"\Z", r"\z": r"\Z", r"\C": "."}
_CONTROLS = {"a": "\a", "e": "\x1b", "f": "\f", "n": "\n", "r": "\r", "t": "\t"}
_LETTERS = string.ascii_letters
_CLASSES = {
    name: characters
    for names, characters in {
        "d digit": string.digits,
        "l lower": string.ascii_lowercase,
        "u upper": string.ascii_uppercase,
        "s space": string.whitespace,
        "w word": f"{_LETTERS}{string.digits}_",
        "h blank": " \t",
        "v": "\n\v\f\r",
        "alpha": _LETTERS,
        "alnum": _LETTERS + string.digits,
        "xdigit": string.hexdigits,
        "punct": string.punctuation,
        "graph": _LETTERS + string.digits + string.punctuation,
        "print": f"{_LETTERS}{string.digits}{string.punctuation} ",
        "cntrl": "".join(map(chr, [*range(32), 127])),
    }.items()
    for name in names.split()
}
# The `regex` module allows these, and neither `re` nor `ncu` does.
_STRICTER = ("look-behind requires", "multiple repeat", "nothing to repeat")


def matches(pattern: str, names: Iterable[str]) -> list[str]:
    """The names that `regex:PATTERN` lets through, found within a time limit."""
    return search(pattern, names, _translated(pattern))


def passes(name_filter: str, names: Iterable[str]) -> list[str]:
    """The same for any value of `--kernel-name`."""
    if name_filter.startswith("regex:"):
        return matches(name_filter.removeprefix("regex:"), names)
    return [name for name in names if name == name_filter]


def is_valid(pattern: str) -> bool:
    try:
        matches(pattern, ())
        re.compile(_translated(pattern).replace("(*", "("))  # `re` has no verbs, as in (*FAIL)
    except TooCostly:  # for us to tell, so it is left to ncu
        return True
    except BadRegex:
        return False
    except re.error as error:
        return not error.msg.startswith(_STRICTER)
    except (OverflowError, RecursionError):
        return False
    return True


def plain_text(pattern: str) -> str:
    """The characters that it names, without its syntax."""
    return "".join(
        _character(piece[0]) if piece["character"] else piece["quoted"] or piece["set"] or ""
        for piece in _PIECE.finditer(pattern)
    )


def with_plain_brackets(pattern: str) -> str:
    r"""`gemm\<1\>` as it was meant: no word can start straight after a letter."""
    pieces = [piece[0] for piece in _PIECE.finditer(pattern)]
    if not any(re.fullmatch(r"\w\\<", a + b) for a, b in pairwise(pieces)):
        return pattern
    return "".join(piece[1] if piece in (r"\<", r"\>") else piece for piece in pieces)


def without_pythons_syntax(pattern: str) -> str:
    named = re.sub(r"\(\?P=(\w+)\)", r"\\k<\1>", pattern.replace("(?P<", "(?<"))
    return re.sub(r"\(\?[auL]\)", "", named)


def _translated(pattern: str) -> str:
    return "".join(_pieces(pattern))


def _pieces(pattern: str) -> Iterator[str]:
    groups = 0
    for piece in _PIECE.finditer(pattern):
        text = piece[piece.lastgroup or 0]
        groups += piece[0] == "(" or piece.lastgroup == "name"
        match piece.lastgroup:
            case "quoted":
                yield re.escape(text)
            case "character":
                yield re.escape(_character(text))
            case "class":
                yield f"[{_class(text)}]"
            case "set":
                yield f"[{''.join(_members(text))}]"
            case "anchor":
                yield _ANCHORS.get(text, text)
            case "reference":
                group = re.sub(r"^\\[gk]?|[{}<>']", "", text)
                is_relative = re.fullmatch(r"-\d{1,9}", group)
                yield rf"\g<{groups + 1 + int(group) if is_relative else group}>"
            case "name":
                yield f"(?P<{text}>"
            case "count":
                yield text.replace(" ", "")
            case "syntax" if text not in (r"\N", r"\g", r"\k", "["):
                yield text
            case "syntax" | "pythons":
                raise BadRegex(pattern, f"ncu doesn't take {text} there")


def _members(text: str) -> Iterator[str]:
    yield "^" * text.startswith("^")
    members = list(_MEMBER.finditer(text.removeprefix("^")))
    for place, member in enumerate(members):
        if member["dash"]:
            raise BadRegex(text, "a range can't start at a class")
        if member["class"]:
            yield _class(member["class"])
        elif member[0] == "-" and 0 < place < len(members) - 1:
            yield "-"
        else:
            yield re.escape(_character(member[0]))


def _class(text: str) -> str:
    """Its characters, written out for use in a set."""
    name = (text[2:] or text[1]).strip("{}^:]").lower()
    if name not in _CLASSES:
        raise BadRegex(text, "there is no such class")
    is_negated = text[1].isupper() or "^" in text
    own = (chr(code) for code in range(128) if (chr(code) in _CLASSES[name]) != is_negated)
    return re.escape("".join(own))


def _character(text: str) -> str:
    if len(text) > 2 and text[1] == "c":
        return chr(ord(text[2]) % 32)
    if text.startswith(r"\0"):
        return chr(int(text[1:], 8))
    if len(text) > 2:
        return chr(int(text[2:].strip("{}"), 16))
    return _CONTROLS.get(text[1:], text[-1])
