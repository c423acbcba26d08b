"""Read a launch's per-instruction counters straight from its result.

Most of them are zero. A pattern passes over those, where NVIDIA's reader takes a call for each.
"""

import re
import struct
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from ncu_mcp.report.readers.native.results import Result, metrics_field
from ncu_mcp.report.readers.native.wire import fields, varint

_PER_INSTRUCTION = (
    "inst_executed",
    "thread_inst_",
    "memory_",
    "derived__memory_",
    "smsp__pcsamp_sample_count",
    "smsp__pcsamp_warps_issue_stalled_",
    "smsp__branch_targets_",
)
# These name an instruction even if it was idle.
_LISTING_ALL = ("inst_executed", "smsp__pcsamp_sample_count")
_FUNCTIONS = "launch__function_pcs"
_INSTANCES = 3
_FLOATS = {0x15: "<f", 0x19: "<d"}  # by their tags

# An instance is a key and a value, each of which is a message with one number in it.
_INTEGER = rb"[\x20\x28][\x80-\xff]*+."
_NUMBER = rb"%b|\x19.{8}|\x15.{4}" % _INTEGER
_ZERO = rb"\x1a.\x0a.%b\x12.(?:[\x20\x28]\0|\x19\0{8})" % _INTEGER
# The last alternatives keep a search from going on in the middle of a field.
_INSTANCE = rb"(?:\x1a.\x0a.(%b)\x12.(%b)|.+|\Z)" % (_INTEGER, _NUMBER)
_EVERY = re.compile(_INSTANCE, re.DOTALL)
_NOT_ZERO = re.compile(b"(?>(?:%b)*)%b" % (_ZERO, _INSTANCE), re.DOTALL)


class CodeCounters(NamedTuple):
    by_address: dict[int, dict[str, float]]  # zeros are left out
    collected: frozenset[str]
    entries: list[int]  # the addresses of the functions that ran


def read_counters(result: Result, strings: Sequence[str]) -> CodeCounters:
    """Raises ValueError if the result is damaged."""
    lists, entries = {}, []
    number = cache(_number)
    for metric in result.fields.blobs(metrics_field(result.kind)):
        name = metric_name(metric, strings)
        if name == _FUNCTIONS:
            entries = [int(number(pc)) for _, pc in _pairs(_EVERY, split_metric(metric)[1])]
        elif name.startswith(_PER_INSTRUCTION) and not name.endswith("_not_issued"):
            lists[name] = split_metric(metric)[1]
    by_key: dict[bytes, dict[str, float]] = defaultdict(dict)
    for name, instances in lists.items():
        for key, value in _pairs(_EVERY if name in _LISTING_ALL else _NOT_ZERO, instances):
            counters = by_key[key]
            if amount := number(value):
                counters[name] = amount
    by_address = {int(_number(key)): counters for key, counters in by_key.items()}
    return CodeCounters(by_address, frozenset(lists), entries)


def metric_name(metric: memoryview, strings: Sequence[str]) -> str:
    """A metric starts with the place of its name among the report's strings."""
    place, _ = varint(metric, 1)
    return strings[place] if place < len(strings) else ""


def split_metric(metric: memoryview) -> tuple[memoryview, memoryview]:
    """Its name and total, and then its instances."""
    starts = (start for number, _, start, _ in fields(metric) if number == _INSTANCES)
    cut = next(starts, len(metric))
    return metric[:cut], metric[cut:]


def _pairs(pattern: re.Pattern[bytes], instances: memoryview) -> Iterator[tuple[bytes, bytes]]:
    return filter(all, pattern.findall(instances))


def _number(field: bytes) -> float:
    if layout := _FLOATS.get(field[0]):
        return float(struct.unpack_from(layout, field, 1)[0])
    return varint(field, 1)[0]
