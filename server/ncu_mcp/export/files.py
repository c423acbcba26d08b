"""How an export's text files are encoded and quoted."""

import csv
from collections.abc import Iterable
from pathlib import Path
from typing import IO


def open_text(path: Path) -> IO[str]:
    return path.open("w", encoding="utf-8", errors="replace", newline="")


def write_rows(file: IO[str], rows: Iterable[Iterable[object]]) -> None:
    csv.writer(file, quoting=csv.QUOTE_ALL, lineterminator="\n").writerows(rows)
