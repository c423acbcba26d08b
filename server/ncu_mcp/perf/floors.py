"""The times that no rewrite of a kernel can beat, if it does the same maths on all its data.

Work counts as necessary only where no known edit removes it, so a floor errs on the low side.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable

from msgspec import Struct

from ncu_mcp.account.account import Account
from ncu_mcp.account.entry import Entry, total_runs
from ncu_mcp.account.flops import count_operations
from ncu_mcp.account.structure.factors import are_packed
from ncu_mcp.gpu import peaks
from ncu_mcp.gpu.parameters import PARAMETERS
from ncu_mcp.gpu.peaks import FloorKind
from ncu_mcp.perf.work import Work
from ncu_mcp.report import metrics as m
from ncu_mcp.report.metrics import Path

_PIPES = (Path.ISSUE, Path.FMA, Path.ALU, Path.XU, Path.FP64, Path.TENSOR)
# Tests, selections and changes of type can all be avoided.
_AVOIDABLE = re.compile("SETP|SEL|FSET|PRMT|FRND|FCHK|POPC|FLO|BREV|F2F|I2F")
# One instruction can work on two halves, or on four bytes.
_FLOATS_PACKED, _INTEGERS_PACKED = 2, 4
_NOISE = 0.02  # between two runs of one kernel


class Floors(Struct, frozen=True):
    """In nanoseconds, with the launch. A kind is absent if it doesn't apply or wasn't measured."""

    times: dict[FloorKind, float]
    rounds_inputs: bool = False  # to reach the tensor floor

    @property
    def lowest(self) -> float:
        """That any edit could reach."""
        return self.times[self.binding(self.times)]

    @property
    def running_ns(self) -> float:
        return self.lowest - PARAMETERS.least_launch_ns

    @property
    def exact(self) -> FloorKind:
        """The floor that holds while the precision stays."""
        return self.binding([k for k in self.times if k != "tensor" or not self.rounds_inputs])

    def binding(self, kinds: Collection[FloorKind]) -> FloorKind:
        at = self.times.__getitem__
        maths = sorted((kind for kind in kinds if kind != "memory"), key=at)[:1]
        return max((*maths, *(kind for kind in kinds if kind == "memory")), key=at)


def find_floors(
    account: Account, work: Work, spared: Collection[Entry] = (), *, as_floats: bool = False
) -> Floors:
    """The options are for an edit that does away with some arithmetic, or stores no doubles."""
    needs = {entry: need for entry, need in _needs(account).items() if entry not in spared}
    pipes = {path: _pipe_time(account, work, path, needs) for path in _PIPES}
    if as_floats or not account.stores_doubles:  # floats would very likely do
        pipes[Path.FP64] /= account.chip.fp64_slowdown
    times: dict[FloorKind, float] = {}
    if (memory := _memory_time(account, work)) is not None:
        times["memory"] = memory / (2 if as_floats else 1)
    times["arithmetic"] = max(pipes.values())
    if (tensor := tensor_time(account)) is not None:
        times["tensor"] = max(min(tensor, pipes[Path.TENSOR] or tensor), pipes[Path.XU])
    product = account.product
    return Floors(
        {kind: PARAMETERS.least_launch_ns + ns for kind, ns in times.items()},
        rounds_inputs=bool(product and product.rounds_inputs),
    )


def tensor_time(account: Account) -> float | None:
    """That of its products at the best rate of the tensor cores, which may need other opcodes."""
    extent, counts = account.extent, {}
    if product := account.product:
        counts[peaks.Work(product.type, True)] = 2 * product.distinct_terms
    elif account.grade in ("counted", "totals") and account.of_kind("tensor instruction"):
        counts = {
            kind: n for kind, n in (count_operations(account) or {}).items() if kind.is_tensor
        }
    rates = {kind: peaks.most_per_cycle(account.launch, kind) for kind in counts}
    if not (counts and all(rates.values()) and extent.sms and extent.clock_hz):
        return None
    cycles = sum(count / rates[kind] for kind, count in counts.items()) / extent.sms
    return cycles / extent.clock_hz * 1e9


def _memory_time(account: Account, work: Work) -> float | None:
    needed, moved = account.needed_bytes, account.extent.dram_bytes
    if needed is not None and moved and Path.DRAM in work.unit_ns:
        duration = account.launch.value(m.DURATION) or 0
        reached = work.unit_ns[Path.DRAM] / max(duration - PARAMETERS.least_launch_ns, 1)
        share = min(max(reached + _NOISE, PARAMETERS.best_dram_share), 1)
        return work.unit_ns[Path.DRAM] * needed / moved / share
    # An integrated GPU has no DRAM counters, but its L2 carries all of that traffic.
    touched = sum(entry.traffic for entry in account.entries) * m.SECTOR_BYTES
    if needed is not None and touched and account.launch.value(m.device("integrated")):
        return work.unit_ns.get(Path.L2, 0) * min(needed / touched, 1)
    return 0.0 if moved == 0 else None


def _pipe_time(account: Account, work: Work, path: Path, needs: dict[Entry, float]) -> float:
    demands = account.demands.get(path, {})
    needed = sum(demands[entry].cycles * need for entry, need in needs.items() if entry in demands)
    if not needed:
        return 0.0
    return work.unit_ns.get(path, 0) * needed / sum(one.cycles for one in demands.values())


def _needs(account: Account) -> dict[Entry, float]:
    """The part of each entry's runs that is necessary."""
    is_packed = are_packed(account, set(account.of_kind("load", "shared load")))
    needs = {}
    for entry in filter(_is_necessary, account.entries):
        operation, repeat = entry.operation, account.repeats.get(entry)
        need = entry.lanes / m.WARP_SIZE / (repeat.likely if repeat else 1)
        if entry.kind == "tensor instruction":
            need = 1.0
        elif is_packed and entry.kind == "instruction" and operation.opcode[0] != "H":
            need /= _FLOATS_PACKED if operation.opcode[0] == "F" else _INTEGERS_PACKED
        needs[entry] = need
    for entry in _fusable(needs):
        del needs[entry]
    return needs


def _is_necessary(entry: Entry) -> bool:
    operation = entry.operation
    if entry.role == "expansion":  # its cheapest form is the special function alone
        return operation.opcode == "MUFU" and "division" not in (entry.function or "")
    is_unpacking = operation.opcode == "HADD2" and operation.modifiers[:1] == ("F32",)
    is_avoidable = operation.is_conversion or _AVOIDABLE.search(operation.opcode)
    return entry.role == "arithmetic" and not (is_avoidable or is_unpacking)


def _fusable(entries: Iterable[Entry]) -> list[Entry]:
    """Lone multiplies and lone adds could pair up, so only the more numerous count."""
    lone: dict[str, list[Entry]] = defaultdict(list)
    for entry in entries:
        if entry.operation.is_float_math:
            lone[entry.operation.opcode[1:4]].append(entry)
    return min(lone["MUL"], lone["ADD"], key=total_runs)
