"""Write the tidy tables with pandas, a few launches at a time."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path

import pandas

from ncu_mcp.export import frames
from ncu_mcp.export.cells import csv_cell
from ncu_mcp.export.files import open_text, write_rows
from ncu_mcp.report.model import Launch

AddLaunches = Callable[[Sequence[Launch], Collection[str]], int]  # returns the number of rows
Append = Callable[[pandas.DataFrame], object]

_QUOTED_VALUE = re.compile(r',"value":"([^"]*)"')


@contextmanager
def _tidy_csv(path: Path) -> Iterator[Append]:
    with open_text(path) as file:
        write_rows(file, [frames.TIDY_TYPES])
        yield lambda tidy: write_rows(file, (map(csv_cell, row) for row in tidy.to_numpy()))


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


_WRITERS: Mapping[str, Callable[[Path], AbstractContextManager[Append]]] = {
    "csv": _tidy_csv,
    "json": _tidy_json,
    "parquet": _tidy_parquet,
}


@contextmanager
def tidy_tables(paths: Mapping[str, Path]) -> Iterator[AddLaunches]:
    """`paths` is by format."""

    def add(launches: Sequence[Launch], names: Collection[str]) -> int:
        if len(tidy := frames.tidy(launches, names)):
            for append in tables:
                append(tidy)
        return len(tidy)

    with ExitStack() as stack:
        tables = [stack.enter_context(_WRITERS[format](path)) for format, path in paths.items()]
        yield add
