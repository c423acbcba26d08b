"""Give TMA copies the bytes that they moved, which no per-instruction counter has."""

from msgspec.structs import replace

from ncu_mcp.account.entry import Entry, total_runs
from ncu_mcp.account.extent import Extent
from ncu_mcp.report import metrics as m
from ncu_mcp.report.model import Launch
from ncu_mcp.sass.operation import GLOBAL


def with_bulk_bytes(entries: list[Entry], launch: Launch, extent: Extent) -> list[Entry]:
    """Copies of one kind are taken to be of one size."""
    copies = [entry for entry in entries if entry.operation.is_bulk_copy and entry.kind in GLOBAL]
    if not copies:
        return entries
    moved = {kind: launch.value(concept) for kind, concept in m.TMA_BYTES.items()}
    if moved["load"] is None:  # they moved at least what arrived and threads didn't ask for
        arrived = launch.value(m.BYTES_FROM_L2) or extent.dram_bytes or 0
        asked = sum(entry.sectors for entry in entries if entry.kind != "store") * m.SECTOR_BYTES
        moved["load"] = max(arrived - asked, 0)
    runs = {kind: total_runs(copy for copy in copies if copy.kind == kind) for kind in moved}
    sized = {
        copy: replace(copy, bulk_bytes=(moved[copy.kind] or 0) * copy.runs / runs[copy.kind])
        for copy in copies
    }
    return [sized.get(entry, entry) for entry in entries]
