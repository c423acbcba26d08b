"""One launch as an export prints it. Values stay text until the file's convention is known."""

import math
import re
import sys
import unicodedata
from collections import Counter
from functools import lru_cache

from msgspec import Struct

from ncu_mcp.report.model import Dim3, NcuAdvice, NvtxRange
from ncu_mcp.report.readers.grids import BLOCK_COUNT
from ncu_mcp.report.readers.labels import metric_of, section_id
from ncu_mcp.report.readers.text.numbers import COMMA, POINT
from ncu_mcp.report.readers.text.units import to_base
from ncu_mcp.safe_text.quoting import code

DEFAULT_DOMAIN = "<default domain>"

_THREADS = "launch__thread_count"
_DIMENSIONS = re.compile(
    r"[(\[]?\s*{0}{1}{0}{1}{0}\s*[)\]]?".format("([0-9]{1,10})", r" ?[,;x]\s*")
)
_ARCHITECTURE = re.compile(r"(?:sm_?)?([5-9]|1[0-9])([0-9])[af]?", re.IGNORECASE)  # as in sm_90a
# The default details page prints these totals nowhere but in the text of its advice. That is read
# without its spaces, since it may be wrapped anywhere.
_EXCESS = re.compile(
    r"totalof([0-9]{1,20})excessive(sectors|wavefronts)\([0-9]+%ofthetotal([0-9]{1,20})\2\)"
)
_EXCESS_OF = {
    "sectors": ("memory_l2_theoretical_sectors_global", "sector", "sectors"),
    "wavefronts": ("memory_l1_wavefronts_shared", "", ""),
}
FROM_ADVICE = frozenset(
    form.format(name)
    for name, _, _ in _EXCESS_OF.values()
    for form in ("derived__{}_excessive", "{}", "{}_ideal")
)
# This table prints each label four times, in the order of these suffixes.
_SPREAD_TABLE = "Workload Distribution"
_SPREAD_SUFFIXES = ("avg", "max", "min", "sum")


class Sheet(Struct, kw_only=True):
    signature: str
    kernel: str | None = None
    mangled: str | None = None
    gpu: str | None = None
    host: str = ""
    process: str = ""
    grid: Dim3 | None = None
    block: Dim3 | None = None
    capability: tuple[int, int] | None = None
    invocations: int = 1
    rank: int | None = None
    nvtx: list[NvtxRange] = []
    advice: list[NcuAdvice] = []
    duration_range: tuple[str, str] | None = None
    # Parallel lists, since a raw page shares the first two among all of its launches.
    names: list[str] = []
    units: list[str] = []
    texts: list[str] = []
    _spread_seen: Counter[str] | None = None

    def add(self, name: str, unit: str, text: str) -> None:
        self.names.append(sys.intern(name))
        self.units.append(sys.intern(unit))
        self.texts.append(sys.intern(text))

    def metric_name(self, label: str, unit: str, section: str, table: str) -> str | None:
        """Call once for each row of a details page, in order."""
        major = self.capability[0] if self.capability else 0
        if table == _SPREAD_TABLE and (mean := _metric_of(f"Average {label}", "", "", "", 0)):
            seen = self._spread_seen = self._spread_seen or Counter()
            seen[label] += 1
            return mean.removesuffix("avg") + _SPREAD_SUFFIXES[(seen[label] - 1) % 4]
        return _metric_of(label, unit, section, table, major)

    def contradiction(self) -> str | None:
        """Sections repeat some metrics, which ties the start of a launch to its end."""
        first: dict[tuple[str, str], str] = {}
        for name, unit, text in zip(self.names, self.units, self.texts, strict=True):
            total = text.partition(" (")[0]
            differs = total and first.setdefault((name, to_base(unit)[0]), total) != total
            if differs and " " not in name and name not in FROM_ADVICE:
                return f"{code(name, 80)} has two different values"
        return None

    def disagrees_with_heading(self) -> bool:
        if not (self.grid and self.block and _THREADS in self.names):
            return False
        blocks, threads = math.prod(self.grid), math.prod(self.block)
        expected: dict[str, set[float]] = {  # old reports give the grid in threads
            "launch__block_size": {threads},
            BLOCK_COUNT: {blocks, blocks / threads},
            _THREADS: {blocks * threads, blocks},
        }
        for name in expected.keys() & set(self.names):
            text = self.texts[self.names.index(name)]
            printed = {POINT.parse(text), COMMA.parse(text)} - {None}
            if printed and expected[name].isdisjoint(printed):
                return True
        return False

    def add_message(self, message: str) -> None:
        if found := _EXCESS.search("".join(message.split())):
            name, excess_unit, total_unit = _EXCESS_OF[found[2]]
            self.add(f"derived__{name}_excessive", excess_unit, found[1])
            self.add(name, total_unit, found[3])
            self.add(f"{name}_ideal", total_unit, str(int(found[3]) - int(found[1])))


def dimensions(text: str) -> Dim3 | None:
    """None also for the (0, 0, 0) of a failed launch or a range."""
    found = _DIMENSIONS.fullmatch(text)
    size = (int(found[1]), int(found[2]), int(found[3])) if found else (0, 0, 0)
    return size if all(size) else None


def capability(text: str) -> tuple[int, int] | None:
    text = unicodedata.normalize("NFKC", text)
    if found := _ARCHITECTURE.fullmatch(text):
        return int(found[1]), int(found[2])
    tenths = POINT.parse(text.replace(",", "."), 1)
    return divmod(tenths, 10) if isinstance(tenths, int) and 0 < tenths < 500 else None


def unmapped_name(section: str, label: str) -> str:
    """A label that we can't trace to a metric is kept, under a name that no rule reads."""
    return f"{section}: {label}" if section else label


@lru_cache(maxsize=8192)
def _metric_of(label: str, unit: str, section: str, table: str, major: int) -> str | None:
    return metric_of(label, section_id(section), to_base(unit)[0], table, major)
