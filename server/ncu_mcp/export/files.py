"""Write each kind of file in an export."""

import csv
import itertools
import json
import pickle
import tempfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import IO, Any

from ncu_mcp.errors import NcuMcpError
from ncu_mcp.export import tables
from ncu_mcp.model import Launch, LaunchInfo, Metric
from ncu_mcp.readers.text.values import OPCODES_COLUMN

_PARQUET_GROUP_ROWS = 100_000

TidyRows = Iterable[tuple[tables.Cell, ...]]


class Spool:
    """Launches read once and kept on disk, since the columns are known only after the last."""

    def __init__(self, launches: Iterable[Launch], file: IO[bytes]) -> None:
        self.units: dict[str, str] = {}
        self.has_opcodes = False
        self._offsets: dict[int, int] = {}
        self._file = file
        for launch in launches:
            for metric in tables.measured(launch):
                if not self.units.get(metric.name):
                    self.units[metric.name] = metric.unit
            self.has_opcodes |= bool(launch.opcodes)
            self._offsets[launch.info.index] = file.tell()
            # Plain rows pickle several times faster than `Metric` objects.
            rows = [(m.name, m.value, m.unit) for m in launch.metrics.values()]
            pickle.dump((launch.info, rows, tables.raw_cells(launch)), file)

    def launch(self, index: int) -> Launch:
        info, rows, _ = self._load(index)
        return Launch(info, {row[0]: Metric(*row) for row in rows})

    def __iter__(self) -> Iterator[Launch]:
        return map(self.launch, self._offsets)

    def raw_rows(self) -> Iterator[dict[str, str]]:
        return (self._load(index)[2] for index in self._offsets)

    def _load(self, index: int) -> Any:
        self._file.seek(self._offsets[index])
        return pickle.load(self._file)


@contextmanager
def spooled(launches: Iterable[Launch]) -> Iterator[Spool]:
    with tempfile.TemporaryFile() as file:
        yield Spool(launches, file)


def write_lines(path: Path, lines: Iterable[str]) -> None:
    with _open(path) as file:
        file.writelines(f"{line}\n" for line in lines)


def write_raw_csv(path: Path, spool: Spool, infos: Sequence[LaunchInfo]) -> None:
    heading = tables.heading_columns(infos)
    names = sorted(spool.units.keys() - set(heading))
    columns = heading + names + ([OPCODES_COLUMN] if spool.has_opcodes else [])
    with _open(path) as file:
        writer = csv.writer(file, quoting=csv.QUOTE_ALL, lineterminator="\n")
        writer.writerow(map(tables.csv_cell, columns))
        writer.writerow(tables.csv_cell(spool.units.get(column)) for column in columns)
        # Numbered afresh, since `launch` is the ID column and a filter leaves gaps.
        rows = (row | {"ID": str(position)} for position, row in enumerate(spool.raw_rows()))
        writer.writerows([row.get(column, "") for column in columns] for row in rows)


def check_table_formats(formats: Collection[str]) -> None:
    if "parquet" in formats and not find_spec("pyarrow"):
        raise NcuMcpError(
            "Writing Parquet needs pyarrow, which is not installed.",
            "Run `pip install pyarrow` in this package's environment, or ask for csv or json.",
        )


def write_table(path: Path, format: str, spool: Spool, names: Collection[str] | None) -> int:
    """Return the number of rows."""
    counter = itertools.count()
    rows = (row for launch in spool for row in tables.tidy_rows(launch, names))
    write = {"csv": _write_csv, "json": _write_json, "parquet": _write_parquet}[format]
    write(path, (row for row, _ in zip(rows, counter, strict=False)))
    return next(counter)


def _write_csv(path: Path, rows: TidyRows) -> None:
    with _open(path) as file:
        writer = csv.writer(file, quoting=csv.QUOTE_ALL, lineterminator="\n")
        writer.writerow(tables.TIDY_TYPES)
        writer.writerows(map(tables.csv_cell, row) for row in rows)


def _write_json(path: Path, rows: TidyRows) -> None:
    with _open(path) as file:
        file.write("[")
        for number, row in enumerate(rows):
            record = json.dumps(dict(zip(tables.TIDY_TYPES, row, strict=True)))
            file.write(f",\n{record}" if number else record)
        file.write("]\n")


def _write_parquet(path: Path, rows: TidyRows) -> None:
    import pyarrow  # type: ignore[import-untyped]
    from pyarrow import parquet

    schema = pyarrow.Schema.from_pandas(tables.tidy_frame([]), preserve_index=False)
    remaining = iter(rows)
    with path.open("wb") as file, parquet.ParquetWriter(file, schema) as writer:
        while group := list(itertools.islice(remaining, _PARQUET_GROUP_ROWS)):
            writer.write_table(pyarrow.Table.from_pandas(tables.tidy_frame(group), schema))


def _open(path: Path) -> IO[str]:
    return path.open("w", encoding="utf-8", errors="replace", newline="")
