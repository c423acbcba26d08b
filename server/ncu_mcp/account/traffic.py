"""How far down the memory system a launch's loads go, and how many bytes it needs."""

from collections.abc import Collection, Mapping

from msgspec import Struct

from ncu_mcp.account.entry import Entry
from ncu_mcp.account.ledger import Ledger
from ncu_mcp.account.structure.repeats import Repeat
from ncu_mcp.report import metrics as m
from ncu_mcp.report.model import Launch


class Traffic(Struct, frozen=True):
    loaded_sectors: float
    # The shares of those sectors that each cache misses. Unless a count says less, all of them.
    past_l1: float
    past_l2: float


def read_traffic(
    ledger: Ledger, launch: Launch, dram_bytes: float | None, sm_cycles: float
) -> Traffic:
    accesses = ledger.of_kind("load", "store", "atomic", "local access")
    loaded = sum(entry.traffic for entry in accesses if is_load(entry)) * m.SECTOR_BYTES
    if not loaded:
        return Traffic(0, 1, 1)
    stored = sum(entry.traffic for entry in accesses if not is_load(entry)) * m.SECTOR_BYTES
    from_l2, from_dram = launch.value(m.BYTES_FROM_L2), launch.value(m.DRAM_READ_BYTES)
    if from_dram is None and dram_bytes is not None:
        from_dram = max(dram_bytes - stored, dram_bytes / 2)  # stores can stay in L2
    if from_l2 is None and (hits := launch.value(m.L1_HIT_RATE)) is not None:
        from_l2 = loaded * (1 - hits / 100)
    if from_l2 is None and sm_cycles and (fills := launch.value(m.L1_FILL_LOAD)) is not None:
        from_l2 = fills / 100 * sm_cycles * m.LINE_BYTES
    past_l1 = 1.0 if from_l2 is None else min(max(from_l2, from_dram or 0) / loaded, 1)
    past_l2 = past_l1 if from_dram is None else min(from_dram / loaded, 1)
    return Traffic(loaded / m.SECTOR_BYTES, past_l1, past_l2)


def distinct_bytes(
    ledger: Ledger, repeats: Mapping[Entry, Repeat], later_passes: Collection[Entry]
) -> float:
    """At most, going by the code. Lanes that share a sector read it once."""
    again = set(later_passes)
    return sum(
        min(
            entry.bytes / (repeats[entry].times if entry in repeats else 1),
            entry.traffic * m.SECTOR_BYTES or entry.bytes,
        )
        for entry in ledger.of_kind("load", "store", "atomic")
        if entry not in again
    )


def is_load(entry: Entry) -> bool:
    is_local_load = entry.kind == "local access" and entry.operation.opcode.startswith("LD")
    return entry.kind == "load" or is_local_load
