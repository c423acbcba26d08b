"""Find host names and network addresses by their form."""

import re
from collections.abc import Iterator

from ncu_mcp.safe_text.spans import Span, spans_of

_OCTET = r"(?:25[0-5]|2[0-4]\d|1?\d?\d)"
_QUAD = rf"(?!0){_OCTET}(?:\.{_OCTET}){{3}}"
# Four numbers between slashes, or after a name and a dash, are a version.
_IPV4 = rf"(?<![\w./-]){_QUAD}(?!\w|\.\w)|(?<=/){_QUAD}(?![\w/-]|\.\w)"
# Only the blocks that are in use, since `ac::add` is a valid address too.
_IPV6 = (
    r"(?i:(?<![\w:])(?:[23][0-9a-f]{3}|f[cd][0-9a-f]{2}|fe80)"
    r"(?:(?::[0-9a-f]{1,4}){7}|(?::[0-9a-f]{1,4}){0,5}:(?::[0-9a-f]{1,4}){1,6})(?![\w:]))"
)
_URL_HOST = r"""(?<=://)(?:[^\s:/@]{1,64}:[^\s@]{1,200}@)?[^/\s"']+"""
_REMOTE_PATH = r"(?<![\w.-])[\w.-]{1,64}@[A-Za-z][\w.-]{0,252}(?=:[/~])"
_ADDRESS = re.compile(f"{_URL_HOST}|{_REMOTE_PATH}|(?P<bare>{_IPV4}|{_IPV6})")
# What tells an address from the number of a block or a layer, before it and from its start on.
_BEFORE_AN_ADDRESS = re.compile(r"(?i)(?:@|\b(?:from|to|host|ip|addr(?:ess)?|peer|server)\W{1,3})$")
_PLAINLY_AN_ADDRESS = re.compile(rf"192\.168\.|172\.|127\.0\.|fe80:|2001:|{_QUAD}:\d{{4}}")

_HOST = r"(?<![\w./:-])[A-Za-z][\w.-]{2,252}+"
_HOST_AND_PORT = re.compile(rf"(?P<host>{_HOST}):\d{{4,5}}(?![\w:]|\.\d)")
# As in `kernel.cu:1234` and `seq_len:2048`.
_FILE_OR_QUANTITY = re.compile(
    r"(?i).*\.(?:[ch](?:pp|xx|c|h)?|cuh?|in[cl]|py[xi]?|rs|jl|go|f\d*|sh|ptx|mlir|txt|log|ya?ml|json)"
    r"|[a-z]+(?:_[a-z]+)+|(?:step|iter(?:ation)?|epoch|token|key|size|batch|line|byte|block|thread"
    r"|grid|seed|count|len(?:gth)?|dim|row|col|time|total|pid|port|sample|element)s?"
)
_HOSTS_IN_LOGS = tuple(
    map(
        re.compile,
        (
            rf"(?P<it>{_HOST}):\d+:\d+ \[\d+] ",  # NCCL
            r"\[(?P<it>[A-Za-z][A-Za-z0-9.-]{2,252}+:\d{6,7})]",  # Open MPI, with a process id
            rf"\bsrun: error: (?P<it>{_HOST}(?:\[[\d,-]+])?): tasks? ",
            rf"(?P<it>{_HOST})(?:(?<=\.(?:com|org|edu|gov|lan))|(?<=\.corp))(?!\()",
            r"(?<![\w./-])(?P<it>[a-z-]++\d[\w-]*+(?:\.[\w-]+){0,5}\.(?:internal|local))(?![\w(])",
            r"(?<![\w.:-])[\w.-]{1,64}:[^\s/@]{1,200}@(?!sha[0-9]+:)[\w.-]+",  # with a login
            r"(?<=\w@)(?!sha|top)[a-z][a-z-]++\d[\w.-]*+",
            r"(?i)\b(?:host|node|server|machine|peer) (?P<it>[a-z][a-z-]++\d[\w.-]*+)",
        ),
    )
)


def addresses(text: str) -> Iterator[Span]:
    return spans_of(_ADDRESS, text)


def sure_addresses(text: str) -> Iterator[Span]:
    """Without those that could be the number of a block or a layer."""
    for found in _ADDRESS.finditer(text):
        start = found.start()
        is_announced = _BEFORE_AN_ADDRESS.search(text, max(start - 12, 0), start)
        if not found["bare"] or is_announced or _PLAINLY_AN_ADDRESS.match(text, start):
            yield found.span()


def likely_hosts(text: str) -> Iterator[Span]:
    for found in _HOST_AND_PORT.finditer(text):
        if not _FILE_OR_QUANTITY.fullmatch(found["host"]):
            yield found.span()
    for pattern in _HOSTS_IN_LOGS:
        yield from spans_of(pattern, text)
