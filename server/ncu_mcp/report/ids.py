"""Report ids, and the record of their paths that lets a later process resolve them."""

import hashlib
import json
import os
import re
from contextlib import suppress
from pathlib import Path

from ncu_mcp.cache_folder import cache_folder

_RECORD_VERSION = 1
_RECORDS_KEPT = 2000
_ID = re.compile(r"r-[0-9a-f]{12}")


def make_id(content: object) -> str:
    return "r-" + hashlib.sha256(ascii(content).encode()).hexdigest()[:12]


def is_id(text: str) -> bool:
    return bool(_ID.fullmatch(text))


def remember(report_id: str, path: Path) -> None:
    """An unwritable cache costs only the id's use in later processes."""
    with suppress(OSError):
        folder = cache_folder("reports")
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with (folder / f"{report_id}.json").open("x", encoding="ascii") as record:
            json.dump({"version": _RECORD_VERSION, "path": str(path)}, record)
        records = [entry for entry in os.scandir(folder) if is_id(entry.name.removesuffix(".json"))]
        if len(records) > _RECORDS_KEPT:
            records.sort(key=lambda entry: entry.stat().st_mtime_ns)
            for entry in records[: _RECORDS_KEPT // 2]:
                Path(entry).unlink()


def recall(report_id: str) -> Path | None:
    with suppress(OSError, ValueError, KeyError, TypeError, RecursionError):
        record = json.loads((cache_folder("reports") / f"{report_id}.json").read_bytes())
        if record["version"] == _RECORD_VERSION:
            return Path(record["path"])
    return None
