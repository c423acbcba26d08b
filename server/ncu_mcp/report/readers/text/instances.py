"""The list that `--print-metric-instances` puts after a total: `12 (5; 7)` or `12 (A: 5; B: 7)`."""

import re

from ncu_mcp.report.model import Instance
from ncu_mcp.report.readers.text.numbers import NOT_MEASURED, Convention

_LIST = re.compile(r"[^(]*\((?!!)(.+)\)", re.DOTALL)
_HOLDS_TEXT = re.compile(
    r"numa__|nvlink__(?:dev_display_name|\w+_ports)|profiler__pmsampler_pass_groups"
    r"|launch__(?:kernel_name|func_cache_config|execution_model|tpc_enabled)"
)
_NUMBERED = re.compile(r"([0-9]{1,20}): ?(.*)")
_ADDRESS = re.compile(r"0x[0-9a-fA-F]{1,16}")


def parse_instances(name: str, text: str, convention: Convention, exponent: int) -> list[Instance]:
    """Empty unless the list is whole. `exponent` scales the values to their base unit."""
    listed = _LIST.fullmatch(text)
    items = [item.strip() for item in listed[1].split(";")] if listed else []
    if _HOLDS_TEXT.match(name):
        return list(map(_with_text, items))
    instances = []
    for item in items:
        key, _, printed = (part.strip() for part in item.rpartition(":"))
        value = convention.parse(printed, exponent)
        if value is None and not NOT_MEASURED.fullmatch(printed):
            return []
        instances.append(Instance(_correlation_id(key, convention), value))
    return instances


def _with_text(item: str) -> Instance:
    found = _NUMBERED.fullmatch(item)
    return Instance(int(found[1]), found[2]) if found else Instance(None, item)


def _correlation_id(key: str, convention: Convention) -> int | str | None:
    if _ADDRESS.fullmatch(key):
        return int(key, 16)
    # A timestamp is followed by its distance from the first: "1698153373860318528 (+1024)".
    number = convention.parse(key.partition("(+")[0].strip())
    return number if isinstance(number, int) else key or None
