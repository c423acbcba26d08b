"""The bare function name, which `ncu -k` matches, from a printed signature."""

import re
from functools import lru_cache

CUT = "…"

# `ncu` sometimes drops the opening bracket of <unnamed>, which would unbalance the rest.
_ANONYMOUS = re.compile(r"(?:(?:(?<!\w)<)?unnamed>|\(anonymous namespace\))::")
# Square brackets don't count: `ncu` leaves them unbalanced in the names of nested lambdas.
_TOKEN = re.compile(r"[<(>)]|[^<(>)]+")
_MANGLED = re.compile(r"_Z(N?)L?")
_LENGTH = re.compile(r"[0-9]{1,4}")


def is_mangled(signature: str) -> bool:
    return signature.startswith("_Z")


@lru_cache(maxsize=4096)
def function_name(signature: str) -> str:
    """If the name itself was cut short, the result ends with `CUT` too."""
    if is_mangled(signature):
        return _last_identifier(signature) or signature
    if not re.search("^void |[(<:]", signature):
        return signature  # a name of the user's choosing may hold spaces
    outside, depth = "", 0
    for match in _TOKEN.finditer(_ANONYMOUS.sub("", signature)):
        token = match[0]
        if token == "(" and not depth:
            break
        if token in "<(":
            depth += 1
        elif token in ">)":
            depth = max(depth - 1, 0)
        elif not depth:
            outside += token
    words = outside.removesuffix(" " + CUT).split()
    name = words[-1].rpartition("::")[2] if words else ""
    cut_in_return_type = "enable_if" in outside and len(words) == 1 and signature.endswith(CUT)
    return signature if name in ("", CUT) or cut_in_return_type else name


def _last_identifier(mangled: str) -> str:
    start = _MANGLED.match(mangled)
    assert start
    name, position = "", start.end()
    while length := _LENGTH.match(mangled, position):
        position = length.end() + int(length[0])
        name = mangled[length.end() : position]
        if not start[1]:
            break
    return name
