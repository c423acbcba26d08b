"""Names as `ncu` spells them, after a spreadsheet or a script changed their case or punctuation."""

import re
import unicodedata
from collections import defaultdict
from functools import cache, lru_cache

from ncu_mcp.report import metrics as m
from ncu_mcp.report.model import Concept
from ncu_mcp.report.readers.labels import LABELS

OPCODES_COLUMN = "Opcodes"  # ours: without the mix, an export would hide a debug build

_NEW_WORD = re.compile(r"(?<=[a-z])(?=[A-Z])")
_ATTRIBUTE = re.compile(
    r"(launch|derived(?!_temp)|profiler|device(?=_attribute)|sass|smsp(?=_pcsamp))_(\w+)"
)
_COUNTER = re.compile(
    r"(dram|fbpa|gpc|gpu|idc|l1tex|lts|sm|smsp|syslts)_(\w+?)_(?:(pct|ratio)|(avg|sum|min|max)"
    r"(?:_(per_second|per_cycle_(?:active|elapsed)|(?:pct_of_)?peak_(?:sustained|burst)\w*?))?)"
    r"(?:_(per_second))?"
)
_HAS_A_PREFIX = re.compile(r"[^_]*:|.*\..*__")  # a section's title, or a group of counters
_LONGEST_NAME = 300


@lru_cache(maxsize=8192)
def words(name: str) -> str:
    """In lower case, with single spaces in place of any punctuation."""
    spaced = _NEW_WORD.sub(" ", unicodedata.normalize("NFKC", name))
    return " ".join(re.findall(r"[^\W_]+|[%#]", spaced.lower()))


@lru_cache(maxsize=8192)
def respelt(name: str) -> str:
    """The label or the metric's name that `name` stands for, or else `name`."""
    if len(name) > _LONGEST_NAME or _HAS_A_PREFIX.match(name):
        return name
    if name.startswith("stall_"):  # a count of samples, while "Stall Barrier" is a ratio
        return name
    if "__" in name and "." in name:
        return name.lower()
    plain = words(name)
    if known := _known().get(plain.replace(" ", "")):
        return name if name in known else known[0]
    joined = plain.replace(" ", "_")
    if found := _ATTRIBUTE.fullmatch(joined):
        return name.lower() if "__" in name else f"{found[1]}__{found[2]}"
    if found := _COUNTER.fullmatch(joined):
        return f"{found[1]}__" + ".".join(filter(None, found.groups()[1:]))
    return name.lower() if name.isupper() and "_" in name else name


def respelt_label(label: str) -> str:
    """Where labels are expected, plain words are never taken for a metric's name."""
    spelling = respelt(label)
    return spelling if "_" in label or "_" not in spelling else label


@cache
def _known() -> dict[str, list[str]]:
    concepts = (value for value in vars(m).values() if isinstance(value, Concept))
    names = (
        *(name for concept in concepts for name in concept.names),
        *(name for section in LABELS.values() for pair in section.items() for name in pair),
        OPCODES_COLUMN,
    )
    spellings = defaultdict(list)
    for name in names:
        spellings[words(name).replace(" ", "")].append(name)
    return spellings
