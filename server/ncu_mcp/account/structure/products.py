"""The multiplications that have the form of a matrix product: sums of products of reused values.

A floor must allow for any sum that tensor cores might take over, so a `Product` is found readily.
Advice needs more, which is `is_of_matrices`.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import replace

from ncu_mcp.account.entry import Entry, total_runs
from ncu_mcp.account.ledger import Ledger
from ncu_mcp.account.structure.factors import (
    FLOAT_BITS,
    FUSED,
    LOADS,
    MULTIPLIES,
    Factor,
    Factors,
    Origin,
)
from ncu_mcp.account.structure.repeats import Repeat
from ncu_mcp.account.structure.sums import connected, count_terms, find_sums
from ncu_mcp.report import metrics as m

_TYPES = {"D": "FP64", "H": "FP16", "I": "INT8", "F": "TF32"}  # by an opcode's first letter
# With fewer terms for each byte of the data, faster arithmetic would only wait for DRAM.
_LEAST_INTENSITY = 2.25  # a vector times 4-bit weights has 2
# A filter that slides over floats would need 128 taps to reach this.
_PAST_FILTERS = 16
# The smallest `mma` is 8 x 8 x 4. A complex vector's values are used twice.
_LEAST_USES, _LEAST_DEPTH = 3.5, 7


class Product(Struct, frozen=True):
    entries: list[Entry]
    operands: set[Entry]  # the loads that feed them
    terms: float
    distinct_terms: float  # without those that other threads or iterations repeat
    type: str  # in which tensor cores would take it
    rounds_inputs: bool  # some of which are FP32
    is_of_matrices: bool  # its sums are long, and neither factor is a vector or a filter
    has_constant_factor: bool = False  # which comes from constant memory, and not through L1

    @property
    def value_bytes(self) -> int:
        return {"FP64": 8, "FP16": 2, "FP8": 1, "INT8": 1}.get(self.type, 4)

    def moved(self, others: Mapping[Entry, Entry]) -> "Product":
        entries, operands = ([others[e] for e in its] for its in (self.entries, self.operands))
        return replace(self, entries=entries, operands=set(operands))


def find_product(
    ledger: Ledger, repeats: Mapping[Entry, Repeat], data_bytes: float, most_bytes: float
) -> Product | None:
    """`data_bytes` must come from DRAM. `most_bytes` also has the data that was in L2 already."""
    arithmetic = ledger.where(lambda e: e.role == "arithmetic" and not e.operation.is_move)
    fused = [entry for entry in arithmetic if entry.operation.opcode in FUSED]
    if not ledger.has_code:
        return _from_totals(fused, data_bytes)
    multiplying = [e for e in arithmetic if e.operation.opcode in (*FUSED, *MULTIPLIES)]
    if not fused or count_terms(multiplying) < _LEAST_INTENSITY * data_bytes:
        return None
    factors = Factors(ledger)
    pairs = {entry: factors.of(entry) for entry in multiplying}
    reused = _with_reused_factors(ledger, repeats, pairs)
    origins = {entry: list(map(factors.origin, pair)) for entry, pair in pairs.items()}
    lone = {entry for entry in reused if entry.operation.opcode in MULTIPLIES}
    loaded = [
        entry
        for entry, its in origins.items()
        if any(one.is_direct or (one.loads and entry in reused) for one in its)
        # In `a * b * weight`, the weight could as well go with one of the two.
        and (entry in reused or all(lone.isdisjoint(factor.setters) for factor in pairs[entry]))
    ]
    depths = find_sums(ledger, loaded)
    types = {entry: kind for entry in depths if (kind := _type(ledger, entry, origins[entry]))}
    entries = list(types)
    terms = count_terms(entries)
    if total_runs(entries) < total_runs(fused) / 3 or terms < _LEAST_INTENSITY * data_bytes:
        return None
    if terms >= _PAST_FILTERS * most_bytes:  # reuse that the indices don't show
        reused |= _of_two_dense_arrays(ledger, repeats, {e: origins[e] for e in entries})
    in_matrices = (e for e in entries if e in reused and depths[e] >= _LEAST_DEPTH)
    constant = (e for e in entries if any(factor.is_constant for factor in pairs[e]))
    by_type: Counter[tuple[str, bool]] = Counter()
    for entry in entries:
        by_type[types[entry]] += math.ceil(entry.runs)
    return Product(
        entries,
        {load for entry in entries for one in origins[entry] for load in one.loads},
        terms,
        sum(count_terms([entry]) / _times(repeats, entry) for entry in entries),
        *by_type.most_common(1)[0][0],
        is_of_matrices=count_terms(in_matrices) > terms / 3,
        has_constant_factor=count_terms(constant) > terms / 2,
    )


def _from_totals(fused: list[Entry], data_bytes: float) -> Product | None:
    """Without the code, any multiply-add may be a term. No tensor core takes whole integers."""
    main = max(fused, key=lambda entry: entry.runs, default=None)
    terms = count_terms(fused)
    if not main or main.operation.opcode == "IMAD" or terms < _LEAST_INTENSITY * data_bytes:
        return None
    kind = _TYPES[main.operation.opcode[0]]
    return Product(fused, set(), terms, terms, kind, kind == "TF32", is_of_matrices=False)


def _times(repeats: Mapping[Entry, Repeat], entry: Entry) -> float:
    return repeats[entry].likely if entry in repeats else 1


def _type(ledger: Ledger, entry: Entry, sides: list[Origin]) -> tuple[str, bool] | None:
    """That of a term, and whether it rounds a factor. None for integers of over 8 bits."""
    kind = _TYPES[entry.operation.opcode[0]]
    widths = [side.bits for side in sides if side.bits]
    are_bytes = widths == [8, 8]
    if kind == "INT8":
        return (kind, False) if max(widths) == 8 or entry.operation.opcode == "IDP" else None
    if kind == "FP64":
        return kind, False
    if are_bytes:
        users = (user for side in sides for e in side.loads for user in ledger.direct_users(e))
        return "FP8" if any(user.operation.opcode == "F2FP" for user in users) else "INT8", False
    has_floats = kind == "TF32" and max(widths) == FLOAT_BITS
    return "TF32" if has_floats and min(widths) == FLOAT_BITS else "FP16", has_floats


def _with_reused_factors(
    ledger: Ledger, repeats: Mapping[Entry, Repeat], pairs: Mapping[Entry, list[Factor]]
) -> set[Entry]:
    """The multiplications in which each value of both factors meets several of the other.

    That must hold for all the values that meet one another. A thread that slides a filter over a
    few outputs reuses most of its inputs, but not those at the ends.
    """

    local = ledger.of_kind("local access")
    sums = {user for entry in pairs for user in ledger.direct_users(entry)}
    stores = (e for e in local if e.operation.opcode.startswith("ST") and e not in sums)
    stored_share = total_runs(stores) / (total_runs(local) or 1)

    def made(setter: Entry) -> float:
        """The different values that it gives, for each lane."""
        if setter.kind == "local access":
            return setter.runs * stored_share
        is_broadcast = setter.operation.opcode == "SHFL" and "IDX" in setter.operation.modifiers
        return setter.runs / max(_times(repeats, setter), m.WARP_SIZE * is_broadcast)

    two = {entry: pair for entry, pair in pairs.items() if len(set(pair)) == 2}
    used: dict[Factor, float] = defaultdict(float)
    # The compiler repeats a multiplication to fuse it into several sums.
    for both, entry in {frozenset(pair): entry for entry, pair in two.items()}.items():
        for factor in both:
            used[factor] += entry.runs / _times(repeats, entry)
    is_reused = {
        factor: uses >= _LEAST_USES * max(map(made, factor.setters), default=0)
        for factor, uses in used.items()
    }
    meeting = defaultdict(list)
    for one, other in two.values():
        meeting[one].append(other)
    groups = connected(meeting)
    in_matrices = {x for group in groups if all(map(is_reused.__getitem__, group)) for x in group}
    return {entry for entry, pair in two.items() if pair[0] in in_matrices}


def _of_two_dense_arrays(
    ledger: Ledger, repeats: Mapping[Entry, Repeat], origins: Mapping[Entry, list[Origin]]
) -> set[Entry]:
    """Neither is one filter that the whole grid reads alike, or has an index for each term."""
    loops = {entry.loop for entry in origins}
    loads = (entry for entry in ledger.of_kind(*LOADS) if entry.loop in loops)
    gathered = ledger.users({user for load in loads for user in ledger.direct_users(load)})

    def is_dense(load: Entry) -> bool:
        is_alike = load in repeats and repeats[load].in_every_block
        return not (load in gathered or (is_alike and round(load.sectors / load.runs) == 1))

    return {
        entry
        for entry, its in origins.items()
        if len({one.loads for one in its}) == 2
        and all(one.is_direct and all(map(is_dense, one.loads)) for one in its)
    }
