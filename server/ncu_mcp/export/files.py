"""Write an export's tables with pandas, a few launches at a time."""

import csv
import re
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import IO

import pandas

from ncu_mcp.export import frames
from ncu_mcp.export.cells import csv_cell, heading_columns, measured, raw_cells
from ncu_mcp.report.model import Launch, LaunchInfo
from ncu_mcp.report.readers.text.exported_settings import SETTINGS_COLUMN
from ncu_mcp.report.readers.text.spelling import OPCODES_COLUMN

Append = Callable[[pandas.DataFrame], object]

# pandas spends time on every column of every chunk, so wide tables go faster in long chunks.
_RAW_ROWS_PER_CHUNK = 128
_QUOTED_VALUE = re.compile(r',"value":"([^"]*)"')


class RawCsv:
    """`ncu`'s raw page, whose columns are known only after the last launch.

    Rows first go to `draft`, with each new column added on the right. `save` then copies them
    under the whole header.
    """

    def __init__(self, draft: IO[str], infos: Sequence[LaunchInfo], note: str) -> None:
        self.units: dict[str, str] = {}
        self._draft, self._note = draft, note
        self._heading = heading_columns(infos)
        self._drafted = dict.fromkeys([*self._heading, OPCODES_COLUMN])
        self._has_opcodes = False

    def add(self, launches: Sequence[Launch]) -> None:
        for launch in launches:
            self.units |= {m.name: m.unit for m in measured(launch) if not self.units.get(m.name)}
            self._has_opcodes |= bool(launch.opcodes)
        self._drafted |= dict.fromkeys(self.units)
        rows = list(map(raw_cells, launches))
        _append_csv(self._draft, pandas.DataFrame(rows, columns=list(self._drafted), dtype=object))

    def save(self, path: Path) -> None:
        names = sorted(self.units.keys() - set(self._heading))
        columns = self._heading + names + [OPCODES_COLUMN] * self._has_opcodes
        columns += [SETTINGS_COLUMN] * bool(self._note)
        header = pandas.DataFrame([columns, [self.units.get(c) for c in columns]], dtype=object)
        self._draft.seek(0)
        chunks = pandas.read_csv(
            self._draft,
            names=[*self._drafted, SETTINGS_COLUMN],
            dtype=object,
            na_filter=False,
            chunksize=_RAW_ROWS_PER_CHUNK,
        )
        with open_text(path) as file:
            _append_csv(file, header.map(csv_cell))
            for chunk in chunks:
                # Numbered afresh, since `launch` is the ID column and a filter leaves gaps.
                chunk["ID"] = chunk.index
                chunk[SETTINGS_COLUMN] = self._note
                _append_csv(file, chunk[columns])


@contextmanager
def raw_csv(path: Path, infos: Sequence[LaunchInfo], note: str) -> Iterator[RawCsv]:
    """`note` is the capture's `settings_note`."""
    with tempfile.TemporaryFile("w+", encoding="utf-8", newline="", dir=path.parent) as draft:
        table = RawCsv(draft, infos, note)
        yield table
        table.save(path)


@contextmanager
def _tidy_csv(path: Path) -> Iterator[Append]:
    with open_text(path) as file:
        _append_csv(file, pandas.DataFrame([list(frames.TIDY_TYPES)]))
        yield lambda tidy: _append_csv(file, tidy.map(csv_cell))


@contextmanager
def _tidy_json(path: Path) -> Iterator[Append]:
    def append(tidy: pandas.DataFrame) -> None:
        # `to_json` keeps at most 15 decimals, so values go in as text and then lose their quotes.
        exact = tidy.assign(value=tidy["value"].map(repr, na_action="ignore"))
        lines = _QUOTED_VALUE.sub(r',"value":\1', exact.to_json(orient="records", lines=True))
        file.write(",\n" * (file.tell() > len("[")) + lines.rstrip().replace("\n", ",\n"))

    with open_text(path) as file:
        file.write("[")
        yield append
        file.write("]\n")


@contextmanager
def _tidy_parquet(path: Path) -> Iterator[Append]:
    import pyarrow  # type: ignore[import-untyped]
    from pyarrow import parquet

    # `DataFrame.to_parquet` can't add to a file.
    schema = pyarrow.Schema.from_pandas(frames.typed(frames.tidy([], ())), preserve_index=False)
    with path.open("wb") as file, parquet.ParquetWriter(file, schema) as writer:
        yield lambda tidy: writer.write_table(pyarrow.Table.from_pandas(frames.typed(tidy), schema))


TIDY_WRITERS: Mapping[str, Callable[[Path], AbstractContextManager[Append]]] = {
    "csv": _tidy_csv,
    "json": _tidy_json,
    "parquet": _tidy_parquet,
}


def open_text(path: Path) -> IO[str]:
    return path.open("w", encoding="utf-8", errors="replace", newline="")


def _append_csv(file: IO[str], cells: pandas.DataFrame) -> None:
    cells.to_csv(file, header=False, index=False, quoting=csv.QUOTE_ALL, lineterminator="\n")
