"""Which metrics a chip has, according to the real `ncu`. Needs no GPU."""

import csv
import re
from collections.abc import Mapping

from ncu_mcp.errors import NcuMcpError, nearest
from ncu_mcp.nsight.ncu import INSTALL_REMEDY, list_chips, locate, query
from ncu_mcp.safe_text.quoting import code

_METRIC_NAME = re.compile(r"\w[\w.]*")
_ROLL_UP = re.compile(r"\.(?:avg|sum|min|max|pct|ratio|max_rate)(?:\.|$)")


def chip_metrics(chip: str) -> Mapping[str, str]:
    """Base metric names and their descriptions."""
    return _query(chip, "--query-metrics")


def has_metric(chip: str, full_name: str) -> bool:
    """Whether the chip has this hardware metric with exactly this suffix."""
    if not _METRIC_NAME.fullmatch(full_name):
        return False
    base = _ROLL_UP.split(full_name)[0]
    return full_name in _query(chip, "--query-metrics-mode", "suffix", "--metrics", base)


def _query(chip: str, *options: str) -> dict[str, str]:
    ncu = (_ncu_for(chip), "--config-file", "off")
    lines = query(*ncu, *options, "--chips", chip.lower(), "--csv").splitlines()
    rows = csv.DictReader(line for line in lines if line.startswith('"'))
    return {row["Metric name"]: row["Metric description"] for row in rows}


def _ncu_for(chip: str) -> str:
    known: dict[str, list[str]] = {}
    for path, version in locate():
        known[version] = list_chips(path, version)
        if chip.lower() in known[version]:
            return path
    if not known:
        raise NcuMcpError("Listing a chip's metrics needs ncu, and none was found.", INSTALL_REMEDY)
    chips = sorted({name for names in known.values() for name in names})
    guess = nearest(chip[:40], chips)
    raise NcuMcpError(
        f"ncu {' or '.join(known)} knows no chip {code(chip, 40)}.",
        (f"Did you mean {code(guess, 300)}? " if guess else "") + f"It has: {', '.join(chips)}.",
    )
