"""The waits that follow one another in a block: its time if no unit were ever full."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ncu_mcp.account.account import Account
from ncu_mcp.account.entry import Entry
from ncu_mcp.account.ledger import Amounts
from ncu_mcp.account.waits.latency import HIT_SHARE, LOAD_CYCLES
from ncu_mcp.gpu.residency import warps_of
from ncu_mcp.report import metrics as m
from ncu_mcp.sass.flow import Loop


class Chain(NamedTuple):
    cycles: float = 0  # within the SM
    to_l1: float = 0  # trips that end there
    to_l2: float = 0  # trips that get that far, or further
    to_dram: float = 0
    tiles: float = 0  # waits for an asynchronous copy

    def times(self, factor: float) -> "Chain":
        return Chain(*(part * factor for part in self))


class Links(NamedTuple):
    """Each entry's part of the chain."""

    issue: Amounts  # in cycles
    results: Amounts  # with a row for each field of `Chain`
    alone: Amounts  # the part of it during which the block's other warps only wait

    def only(self, kept: Amounts) -> "Links":
        return Links(self.issue * kept, self.results * kept, self.alone)


def find_links(account: Account) -> Links:
    launch, traffic = account.launch, account.traffic
    blocks = launch.value(m.GRID_SIZE) or 1
    warps = warps_of(launch.value(m.BLOCK_SIZE) or m.WARP_SIZE)
    rows, bystanders, delays = [], account.bystanders, account.delays
    for entry, at_work in _warps_at_work(account, blocks, warps):
        is_apart = entry in bystanders or entry.role == "waiting"
        delay, runs = delays[entry], 0 if is_apart else entry.runs / blocks / at_work
        if entry.operation.opcode == "LDGSTS":
            result = Chain(tiles=runs * delay.caused / LOAD_CYCLES)
        elif entry.kind in ("load", "atomic", "local access"):
            nominal = LOAD_CYCLES * (HIT_SHARE if entry.kind == "local access" else 1)
            trips = runs * delay.caused / nominal
            # Loads that are awaited together take as long as the one that goes furthest.
            l2, dram = (
                1 - (1 - misses) ** max(delay.together, 1)
                for misses in (traffic.past_l1, traffic.past_l2)
            )
            result = Chain(to_l1=trips * (1 - l2), to_l2=trips * l2, to_dram=trips * dram)
        else:
            result = Chain(runs * delay.caused)
        rows.append((runs * delay.own, 1 - at_work / warps, *result))
    issue, alone, *results = np.array(rows, float).reshape(-1, 2 + len(Chain._fields)).T
    return Links(issue, np.array(results), alone)


def _warps_at_work(account: Account, blocks: float, warps: int) -> Iterator[tuple[Entry, float]]:
    """A block waits for its slowest warp, so what one warp does between barriers counts in full."""
    passes: dict[Loop | None, float] = {None: blocks}
    for entry in account.entries:
        if entry.loop and entry.operation.opcode == "BAR":
            passes[entry.loop] = max(passes.get(entry.loop, 0), entry.runs / warps)
    is_placed = account.has_code and not account.layout.is_specialised
    at_work = float(warps)
    for entry in account.entries:
        # Any other loop is run by the warps that reached it.
        if is_placed and entry.loop in passes:
            at_work = min(max(entry.runs / passes[entry.loop], 1), warps)
        yield entry, at_work
