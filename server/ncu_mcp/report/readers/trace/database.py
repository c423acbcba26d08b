"""A SQLite file whose tables and columns differ by version, and exist only if they have rows."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ncu_mcp.errors import NcuMcpError
from ncu_mcp.report.trace import Records


class Database:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        # Not views, which could run a stranger's endless query.
        listed = connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
        self.tables = frozenset(name for (name,) in listed)

    def columns(self, table: str) -> set[str]:
        if table not in self.tables:
            return set()
        return {row[1] for row in self._connection.execute(f"PRAGMA table_info({table})")}

    def count(self, table: str) -> int:
        return int(next(self.rows(table, "count(*)"), (0,))[0])

    def rows(self, table: str, select: str, rest: str = "") -> Iterator[Any]:
        if table not in self.tables:
            return iter(())
        return self._connection.execute(f"SELECT {select} FROM {table} {rest}")

    def values(self, table: str, names: Sequence[str], rest: str = "") -> Iterator[Any]:
        """Rows of these columns, with None for one that the table lacks."""
        has = self.columns(table)
        return self.rows(table, ", ".join(f'"{n}"' if n in has else "NULL" for n in names), rest)

    def numbers(self, table: str, types: dict[str, str], rest: str = "") -> Records:
        """These columns as an array, with -1 for a missing value."""
        has = self.columns(table)
        select = ", ".join(f'ifnull("{n}", -1)' if n in has else "-1" for n in types)
        return np.fromiter(self.rows(table, select, rest), dtype=list(types.items()))

    def strings(self, ids: set[int]) -> dict[int, str]:
        """Only those asked for: the others hold the environment."""
        wanted = f"WHERE id IN ({','.join(str(int(its)) for its in ids)})"
        return {id: str(text) for id, text in self.rows("StringIds", "id, value", wanted) if text}


@contextmanager
def open_database(path: Path) -> Iterator[Database]:
    try:
        # Immutable, so that no journal or lock file appears beside it.
        uri = f"{path.absolute().as_uri()}?immutable=1"
        with closing(sqlite3.connect(uri, uri=True)) as connection:
            connection.text_factory = lambda data: data.decode(errors="replace")
            pages, size = (connection.execute(f"PRAGMA page_{its}") for its in ("count", "size"))
            if path.stat().st_size < pages.fetchone()[0] * size.fetchone()[0]:
                raise sqlite3.DatabaseError  # SQLite would read zeros for the end of its last page
            yield Database(connection)
    except (sqlite3.DatabaseError, ValueError, OverflowError, TypeError):
        raise NcuMcpError(
            "This SQLite file is cut short or damaged.",
            "Copy it again, or give the .nsys-rep that it was exported from.",
        ) from None
