"""Write the report that a capture would leave, from the measurements of a real one."""

import hashlib
import re
import struct
from functools import cache
from pathlib import Path

from ncu_mcp.report.readers.native.framing import read_framing
from ncu_mcp.report.readers.native.index import list_launches
from ncu_mcp.report.readers.native.wire import Message
from tests.support import real
from tests.support.report_files import field, nvtx_state, prefixed, split_blocks
from tests.support.thin import split_messages, without_rollup

# Field numbers in a block's header, its session, a result and a metric's value.
_SOURCE_COUNT, _RESULT_COUNT, _SESSION, _STRINGS, _PAYLOAD_SIZE, _PROCESS = 1, 2, 3, 4, 5, 6
_COMMAND_LINE = 11
_FUNCTION, _DEMANGLED, _GRID, _BLOCK, _METRICS, _NVTX, _RENAMED = 6, 7, 10, 11, 13, 21, 31
_MANGLED, _SECTIONS, _RULE_RESULTS, _RAW_SAMPLES = 5, 17, 19, 36
_DOUBLE = 3

_ALWAYS = ("device__attribute_", "launch__", "profiler__")
_LISTS = ("breakdown:", "group:")
_PASSES, _DURATION = "profiler__replayer_passes", "gpu__time_duration.sum"


def mangled(launch):
    """Not by any ABI, but one for each signature, and starting with the name as real ones do."""
    name = launch["kernel"]
    return launch.get("mangled") or f"_Z{len(name)}{name}" + re.sub(
        r"\W", "", launch.get("signature", "").partition(name)[2]
    )


class Source:
    """A real report, cut down to what `options` collect."""

    def __init__(self, path, options, cache_folder):
        framing = read_framing(Path(path))
        self._names = list(framing.strings)
        self._infos = list_launches(Path(path), framing, ())
        self._start, blocks = split_blocks(path)
        self._blocks = [(header, list(split_messages(payload))) for header, _, payload in blocks]
        self._results = [
            Message(data)
            for header, messages in self._blocks
            for data in messages[header.integer(_SOURCE_COUNT) :]
        ]
        self.own_launches = [{"of": info.index} for info in self._infos]
        measured = self._metrics(0)
        self._kept = _collected(measured, options, cache_folder)
        # Only a GPU knows the passes; here they shrink with the number of metrics.
        counted = [name for name in measured if not name.startswith(_ALWAYS)]
        share = len(self._kept.intersection(counted)) / len(counted)
        (passes,) = struct.unpack("<d", Message(measured[_PASSES]).message(2).blobs(_DOUBLE)[0])
        self.passes = max(1, round(share * passes))

    def describe(self, launch):
        """Fill in what `launch` leaves as the report has it."""
        info = self._infos[launch.get("of", 0)]
        name = launch.get("kernel")
        return launch | {
            "kernel": name or info.kernel,
            "signature": launch.get("signature") or name or info.signature,
            "mangled": mangled(launch) if name else info.mangled,
            "grid": tuple(launch.get("grid", info.grid)),
            "block": tuple(launch.get("block", info.block)),
        }

    def write(self, target, launches, argv):
        line = " ".join(f'"{word}"' if " " in word else word for word in argv)
        parts = [self._start]
        for header, messages in self._blocks:
            kept = _without(header, _RESULT_COUNT, _SESSION, _STRINGS, _PAYLOAD_SIZE)
            for session in header.messages(_SESSION):
                own = field(_COMMAND_LINE, line) if session.text(_COMMAND_LINE) else b""
                kept += field(_SESSION, _without(session, _COMMAND_LINE) + own)
            parts.append(_block(kept, messages[: header.integer(_SOURCE_COUNT)]))
        first = next(header for header, _ in self._blocks if header.integer(_RESULT_COUNT))
        header = field(_RESULT_COUNT, 1) + field(_PROCESS, first.blobs(_PROCESS)[0])
        strings = field(_STRINGS, b"".join(field(1, name) for name in self._names))
        for number, launch in enumerate(launches):
            parts.append(_block(header + strings * (number == 0), [self._result(launch)]))
        with target.open("xb") as file:
            file.writelines(parts)

    def _result(self, launch):
        index = launch.get("of", 0)
        changed = (_MANGLED, _FUNCTION, _DEMANGLED, _RENAMED, _GRID, _BLOCK, _NVTX)
        cut = (_METRICS, _SECTIONS, _RULE_RESULTS, _RAW_SAMPLES)
        parts = [
            _without(self._results[index], *changed, *cut),
            field(_MANGLED, launch["mangled"]),
            field(_FUNCTION, launch["kernel"]),
            field(_DEMANGLED, launch["signature"]),
            field(_GRID, b"".join(map(field, (1, 2, 3), launch["grid"]))),
            field(_BLOCK, b"".join(map(field, (1, 2, 3), launch["block"]))),
            nvtx_state("<default domain>", [launch["nvtx"]]) if "nvtx" in launch else b"",
        ]
        metrics = {name: blob for name, blob in self._metrics(index).items() if name in self._kept}
        values = {_PASSES: self.passes, _DURATION: launch.get("ns")}
        for name, value in values.items():
            if value is not None:
                double = bytes([_DOUBLE << 3 | 1]) + struct.pack("<d", value)
                metrics[name] = field(1, self._names.index(name)) + field(2, double)
        return b"".join([*parts, *(field(_METRICS, blob) for blob in metrics.values())])

    @cache  # noqa: B019 (the process ends with its one report)
    def _metrics(self, index):
        blobs = self._results[index].blobs(_METRICS)
        return {self._names[Message(blob).integer(1)]: blob for blob in blobs}


def _collected(measured, options, cache_folder):
    """The names in `measured` that the sections, the set and the metrics of `options` ask for."""
    named = [name for text in options["--metrics"] for name in text.split(",")]
    patterns = [name.removeprefix("regex:") for name in named if name.startswith("regex:")]
    asked = {*named, *_section_metrics(options, cache_folder)}
    for name in asked & measured.keys():
        if name.startswith(_LISTS):
            asked.update(Message(measured[name]).message(2).text(1).split(","))
    # As in ncu, one roll-up of a counter brings the others.
    stems = {without_rollup(name) for name in asked}
    stems |= {stem.removeprefix("breakdown:") for stem in stems}
    return {
        name
        for name in measured
        if name.startswith(_ALWAYS)
        or without_rollup(name) in stems
        or any(re.search(pattern, name) for pattern in patterns)
    }


def _section_metrics(options, cache_folder):
    words = [w for flag in ("--set", "--section") for its in options[flag] for w in (flag, its)]
    if not words:
        return []
    saved = cache_folder / hashlib.sha256(" ".join(words).encode()).hexdigest()
    if not saved.exists():
        saved.write_text(real.run_ncu("--list-metrics", *words))
    return saved.read_text().split()


def _block(header, messages):
    payload = b"".join(map(prefixed, messages))
    return prefixed(header + field(_PAYLOAD_SIZE, len(payload))) + payload


def _without(message, *numbers):
    return b"".join(
        field(number, value)
        for number, values in message._fields.items()
        if number not in numbers
        for value in values
    )
