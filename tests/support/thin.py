"""Cut a real report down to what a cheaper capture would have collected. The code stays."""

import re
from functools import cache
from pathlib import Path

from ncu_mcp.capture.plan.goals import DIAGNOSIS_METRICS, TRIAGE
from ncu_mcp.report.readers.native.framing import read_framing
from ncu_mcp.report.readers.native.wire import Message
from tests.support import real
from tests.support.report_files import field, prefixed, split_blocks

_METRICS, _SECTIONS, _RULE_RESULTS = 13, 17, 19
_ALWAYS = ("device__attribute_", "launch__", "gpu__time_duration")
_OF_CODE = ("smsp__pcsamp", "memory_", "derived__memory_")  # older versions have other names


def is_shape(name, breakdowns):
    """The duration and the launch shape, which any capture of the duration has."""
    return name.startswith(_ALWAYS)


def is_triage(name, breakdowns):
    stem = without_rollup(name)
    return name.startswith((*_ALWAYS, "profiler__")) or stem in breakdowns | _listed(*TRIAGE)


def is_diagnosis(name, breakdowns):
    of_code = name.startswith(_OF_CODE) or without_rollup(name) in _listed("SourceCounters")
    return of_code or name in DIAGNOSIS_METRICS or is_triage(name, breakdowns)


@cache
def _listed(*names):
    sections = (word for section in names for word in ("--section", section))
    listed = real.run_ncu("--list-metrics", *sections).split()
    return {without_rollup(name.removeprefix("breakdown:")) for name in listed}


def without_rollup(name):
    return re.sub(r"\.(?:avg|max|min|sum)\b", "", name)


def cut_down(source, target, keeps):
    """`keeps(name, breakdowns)` picks metrics; `breakdowns` are the names behind the totals."""
    names = read_framing(Path(source)).strings
    start, blocks = split_blocks(source)
    parts = [start]
    for header, whole, payload in blocks:
        messages = list(split_messages(payload))
        for i in range(header.integer(1), header.integer(1) + header.integer(2)):
            messages[i] = _cut_result(messages[i], names, keeps)
        cut = b"".join(map(prefixed, messages))
        parts += [prefixed(whole[4 : len(whole) - len(payload)] + field(5, len(cut))), cut]
    Path(target).write_bytes(b"".join(parts))
    return str(target)


def split_messages(payload):
    while payload:
        end = 4 + int.from_bytes(payload[:4], "little")
        yield payload[4:end]
        payload = payload[end:]


def _cut_result(data, names, keeps):
    result = Message(data)
    metrics = [(names[Message(blob).integer(1)], blob) for blob in result.blobs(_METRICS)]
    totals = (Message(blob) for name, blob in metrics if name.startswith("breakdown:"))
    parts = {without_rollup(part) for t in totals for part in t.message(2).text(1).split(",")}
    kept = b"".join(field(_METRICS, blob) for name, blob in metrics if keeps(name, parts))
    others = (
        field(number, value)
        for number, values in result._fields.items()
        if number not in (_METRICS, _SECTIONS, _RULE_RESULTS)
        for value in values
    )
    return b"".join(others) + kept
