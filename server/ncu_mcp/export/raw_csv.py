"""Write `ncu`'s raw page, whose columns are known only after the last launch."""

import json
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from ncu_mcp.export.cells import csv_cell, heading_columns, measured, raw_cells
from ncu_mcp.export.files import open_text, write_rows
from ncu_mcp.report.model import Launch, LaunchInfo
from ncu_mcp.report.readers.text.exported_settings import SETTINGS_COLUMN
from ncu_mcp.report.readers.text.spelling import OPCODES_COLUMN


class RawCsv:
    """Rows first go to `draft`, with each new column added on the right. `save` then copies them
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
        for cells in map(raw_cells, launches):
            # Not as CSV, whose reader refuses a cell as long as some kernels' names.
            self._draft.write(json.dumps(list(map(cells.get, self._drafted))) + "\n")

    def save(self, path: Path) -> None:
        names = sorted(self.units.keys() - set(self._heading))
        columns = self._heading + names + [OPCODES_COLUMN] * self._has_opcodes
        columns += [SETTINGS_COLUMN] * bool(self._note)
        with open_text(path) as file:
            write_rows(file, (map(csv_cell, r) for r in (columns, map(self.units.get, columns))))
            write_rows(file, (map(cells.get, columns) for cells in self._rows()))

    def _rows(self) -> Iterator[dict[str, object]]:
        self._draft.seek(0)
        # Numbered afresh, since `launch` is the ID column and a filter leaves gaps.
        for number, line in enumerate(self._draft):
            cells = dict(zip(self._drafted, json.loads(line), strict=False))
            yield cells | {"ID": number, SETTINGS_COLUMN: self._note}


@contextmanager
def raw_csv(path: Path, infos: Sequence[LaunchInfo], note: str) -> Iterator[RawCsv]:
    """`note` is the capture's `settings_note`."""
    with tempfile.TemporaryFile("w+", encoding="utf-8", dir=path.parent) as draft:
        table = RawCsv(draft, infos, note)
        yield table
        table.save(path)
