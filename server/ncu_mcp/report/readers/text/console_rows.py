"""Rows of label, unit and value: by the columns of a table's rule, or however else they are set."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise

from msgspec import Struct

from ncu_mcp.report.readers.labels import LABELS, metric_of
from ncu_mcp.report.readers.text import csv_rows
from ncu_mcp.report.readers.text.numbers import looks_numeric
from ncu_mcp.report.readers.text.units import is_unit

Spans = list[tuple[int, int]]

# Forums and word processors turn runs of hyphens into dashes.
_DASHES = re.compile(r"[-\u2013\u2014]+")
_RULE = re.compile(r"\s*+[-\u2013\u2014][-\u2013\u2014\s]*+")
_NOT_A_NUMBER = frozenset({"n/a", "nan", "-nan", "inf", "(!)"})
_CELL_EDGE = re.compile(r"[\t|│┃]|\s{2}")
_EMPHASIS = re.compile(r"[*`]|\\(?=[_\[\]])|^\s*+[-•] ")
_CSV_CELL = r'(?:"[^"]*+"|[^",;\t|]*+)'
_CSV_ROW = re.compile(rf"\s*+{_CSV_CELL}(?<![0-9])([,;]) ?{_CSV_CELL}(?:\1 ?{_CSV_CELL})?\s*")
# After a value: its instances, or the change from a baseline.
_ASIDE = re.compile(r"(?<=[0-9%]) [({][-+]?[0-9].*")
_VALUE_AND_UNIT = re.compile(r"([-+]?[0-9][0-9.,]*+) ?(\S+)")
_LABEL_AND_UNIT = re.compile(r"(.*) [\[(]([^\s\[\]()]+)[\])]")
_SPELLINGS = {label.casefold(): label for labels in LABELS.values() for label in labels}
_HOLDS_A_TABLE = re.compile(r"Section: |Metric Name\s|-{5} -{5}")  # it has lost its line breaks
_LONGEST_ROW = 1000


class PrintedRow(Struct):
    label: str
    unit: str
    values: list[str]
    is_in_cells: bool  # so it is a row even if we don't know its label
    wrapped: list[list[str]] = []  # the values' further lines


def rule_spans(line: str) -> Spans | None:
    """The columns of a line such as `----- --- ----`."""
    return [dashes.span() for dashes in _DASHES.finditer(line)] if _RULE.fullmatch(line) else None


def by_columns(line: str, spans: Spans) -> list[str] | None:
    """The cells, or None if `line` doesn't keep to the columns."""
    if line[: spans[0][0]].strip() or line[spans[-1][1] :].strip():
        return None
    if any(line[end:start].strip() for (_, end), (start, _) in pairwise(spans)):
        return None
    return [line[start:end].strip() for start, end in spans]


def by_cells(line: str, value_count: int = 1) -> Iterator[PrintedRow]:
    """For text that keeps to no columns. The GUI sets two rows side by side."""
    cells = _cells(line)
    starts = [i for i, cell in enumerate(cells) if i == 0 or (is_label(cell) and not is_unit(cell))]
    for start, end in pairwise([*starts, len(cells)]):
        own = cells[start:end]
        if len(own) == 2 and "\t" in line.strip() and _holds_text(*own):
            yield PrintedRow(own[0], "", own[1:], is_in_cells=True)
        elif value_count == 1 and len(figures := [c for c in own[1:] if c[0].isdigit()]) > 1:
            yield PrintedRow(own[0], "", figures, is_in_cells=True)
        elif row := _row(own, value_count):
            yield row


def starts_with_label(line: str) -> bool:
    return any(map(is_label, _cells(line)[:2])) or any(is_label(r.label) for r in by_cells(line))


@lru_cache(maxsize=8192)
def is_label(text: str) -> bool:
    """Whether `text` is surely ncu's name for a metric, and not a word of the program's."""
    label = _label_and_unit(text)[0]
    return label.casefold() in _SPELLINGS or ("__" in label and bool(metric_of(label, "", "")))


def _cells(line: str) -> list[str]:
    if len(line) > _LONGEST_ROW or _HOLDS_A_TABLE.search(line):
        return []
    line = _EMPHASIS.sub("", line)
    found = _CSV_ROW.fullmatch(line)
    cells = csv_rows.split(line, found[1]) if found else _CELL_EDGE.split(line)
    return [cell for cell in (cell.strip().strip('"').strip() for cell in cells) if cell]


def _row(cells: Sequence[str], value_count: int) -> PrintedRow | None:
    """Read `label [unit] value... [unit]` from the right."""
    words, unit = _ASIDE.sub("", " ".join(cells)).split(), ""
    for count in (1, 2):
        if (found := _VALUE_AND_UNIT.fullmatch(" ".join(words[-count:]))) and is_unit(found[2]):
            words[-count:], unit = [found[1]], found[2]
            break
    end = len(words)
    while end and (looks_numeric(words[end - 1]) or words[end - 1].lower() in _NOT_A_NUMBER):
        end -= 1
    label, values = words[:end], [word for word in words[end:] if word != "(!)"]
    if not label or not values:
        return None
    ends_in_unit = is_unit(label[-1]) or label[-1] in cells[1:] or label[-2:] == ["SMs", "SM"]
    if not unit and len(label) > 1 and ends_in_unit:
        unit = label.pop()
    if value_count == 1:  # spaces group digits in some locales
        values = [" ".join(values)]
    name, unit_in_name = _label_and_unit(" ".join(label))
    return PrintedRow(name, unit or unit_in_name, values, is_in_cells=name == cells[0])


def _holds_text(label: str, value: str) -> bool:
    name = metric_of(label, "", "") or ""
    starts_with_unit = is_unit(word := value.split()[0]) or word == "SM"
    return name.startswith(("launch__", "device__")) and word[0].isalpha() and not starts_with_unit


def _label_and_unit(text: str) -> tuple[str, str]:
    text = text.rstrip(":= ")
    found = _LABEL_AND_UNIT.fullmatch(text)
    bare, unit = (found[1], found[2]) if found and is_unit(found[2]) else (text, "")
    # Some of ncu's own labels end in [%].
    spellings = (text, bare, f"{bare} [%]" if unit == "%" else bare)
    return next(filter(None, (_SPELLINGS.get(s.casefold()) for s in spellings)), bare), unit
