"""Refuse a request with the rule it breaks and the call that would pass. Pure."""

import json
import re
from collections.abc import Callable, Iterable
from typing import Any

from msgspec.structs import replace

from ncu_mcp.capture.plan.request import Request
from ncu_mcp.errors import NcuMcpError
from ncu_mcp.safe_text.privacy import hide_secrets_in
from ncu_mcp.safe_text.quoting import block

_MOST_CORRECTIONS = 30  # only so that corrections that undo each other come to an end
_LONGEST_CALL = 3000
_BLANK = re.compile(r'(?<=[":])(?:PROGRAM|ARGUMENT|KERNEL_NAME|RANGE_NAME|WHY [A-Z ]+)(?=[":])')


class Refusal:
    """`changes` are the arguments that put the request right."""

    def __init__(self, rule: str, why: str, /, **changes: Any) -> None:
        self.rule = rule
        self.why = why
        self.changes = changes


def enforce(request: Request, refusals: Callable[[Request], Iterable[Refusal]]) -> None:
    """Apply one correction after another, so that the caller recovers in a single step."""
    broken: list[Refusal] = []
    while len(broken) < _MOST_CORRECTIONS and (refusal := next(iter(refusals(request)), None)):
        broken.append(refusal)
        request = replace(request, **refusal.changes)
    if broken:
        raise refused(broken, request)


def refused(broken: Iterable[Refusal], corrected: Request) -> NcuMcpError:
    reasons = dict.fromkeys(f"Refused ({refusal.rule}): {refusal.why}" for refusal in broken)
    return NcuMcpError("\n".join(reasons), corrected_call(corrected))


def corrected_call(request: Request) -> str:
    arguments = request.arguments()
    kept = ["`env`"] if request.env else []
    for name in ("command", "launcher"):
        if list(hide_secrets_in(words := arguments.get(name, []))) != words:
            del arguments[name]
            kept.append(f"`{name}`")
    text = json.dumps(arguments, ensure_ascii=False)
    if len(text) > _LONGEST_CALL:
        long = [name for name, value in arguments.items() if len(json.dumps(value)) > 200]
        kept += [f"`{name}`" for name in long]
        text = json.dumps({name: arguments[name] for name in arguments if name not in long})
    with_kept = f", with your {' and '.join(kept)}" if kept else ""
    fill_in = " (replace the words in capitals)" * bool(_BLANK.search(text))
    return f"Corrected call{with_kept}{fill_in}:\n{block(text, 'json')}"
