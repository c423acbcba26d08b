"""The two factors of each multiplication: where they were loaded, and how narrow they are."""

import re
from collections.abc import Collection, Iterator
from functools import cache, cached_property, partial

from msgspec import Struct

from ncu_mcp.account.entry import Entry, total_runs
from ncu_mcp.account.ledger import Ledger
from ncu_mcp.account.structure.reuse import repacks
from ncu_mcp.sass.operation import MEMORY, Kind, Operation

ADDS = ("FADD", "FADD2", "DADD", "HADD2", "IADD3", "IADD", "VIADD")
MULTIPLIES = ("FMUL", "FMUL2", "DMUL", "HMUL2")
FUSED = ("FFMA", "FFMA2", "DFMA", "HFMA2", "IMAD", "IDP")
LOADS: tuple[Kind, ...] = ("load", "shared load")
FLOAT_BITS = 32

_REGISTER = re.compile(r"U?R\d+")
_TABLE = re.compile(r"c\[0x3\]\[\w+\]")  # `__constant__` memory
# Unpacking, shifting and scaling a quantised value takes this many steps.
_MOST_STEPS = 7
# A value with more possible origins is no operand, and following them all would take minutes.
_MOST_SETTERS = 16
_BYTE_MASKS, _HALF_MASKS = {"0xff", "0xf"}, {"0x10000", "0xffff0000"}
_BYTE_TYPES = {"S8", "U8", "E4M3", "E5M2"}
_HALVES = ("PRMT", "HFMA2", "HMUL2", "HADD2")


class Factor(Struct, frozen=True):
    """One value, which several multiplications may use."""

    name: str  # its register, or its place in constant memory
    setters: frozenset[Entry]

    @property
    def is_constant(self) -> bool:
        return all("LDC" in entry.operation.opcode for entry in self.setters)


class Origin(Struct, frozen=True):
    loads: frozenset[Entry]
    is_direct: bool  # it is a loaded value, at most unpacked
    bits: int | None  # of the narrowest data behind it; None if it isn't loaded


class Factors:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._origins: dict[Factor, Origin] = {}
        self._own_bits = cache(partial(_narrow_bits, ledger))

    def of(self, entry: Entry) -> list[Factor]:
        """A squared difference multiplies the two values: (a - b)^2 = a^2 - 2ab + b^2."""
        factors = self._operands(entry)
        if len(factors) == 2 and factors[0] == factors[1]:
            differences = [e for e in factors[0].setters if _adds(e)]
            return self._operands(differences[0]) if differences else factors
        return factors

    def _operands(self, entry: Entry) -> list[Factor]:
        operation, factors = entry.operation, []
        for operand in operation.operands[operation.results :][:2]:
            if found := _TABLE.search(operand) or _REGISTER.search(operand):
                setters = self._ledger.setting(entry, (found[0],))
                # A value that isn't loaded past an edge is set to zero.
                varying = [e for e in setters if e.kind != "instruction" or _values_read(e)]
                factors.append(Factor(found[0], frozenset(varying or setters)))
        return factors

    def origin(self, factor: Factor) -> Origin:
        if factor not in self._origins:
            direct = set(self._loads(factor, with_arithmetic=False))
            loads = direct or set(self._loads(factor, with_arithmetic=True))
            bits = min(map(self._bits, loads), default=None)
            self._origins[factor] = Origin(frozenset(loads), bool(direct), bits)
        return self._origins[factor]

    def _loads(self, factor: Factor, *, with_arithmetic: bool) -> Iterator[Entry]:
        # A state that a loop updates was loaded only at first.
        usual = max((entry.runs for entry in factor.setters), default=0) / 2
        reached = {entry for entry in factor.setters if entry.runs >= usual}
        for _ in range(_MOST_STEPS):
            if len(reached) > _MOST_SETTERS:
                return
            yield from (entry for entry in reached if entry.kind in LOADS)
            reached = {
                source
                for entry in reached
                if passes_on(entry) or (with_arithmetic and _scales_or_shifts(entry))
                for source in self._ledger.setting(entry, _values_read(entry))
            }

    def _bits(self, load: Entry) -> int:
        """A tile in shared memory may hold wider copies of narrow data."""
        own = self._own_bits(load)
        return min(own, self._staged_bits) if load.kind == "shared load" else own

    @cached_property
    def _staged_bits(self) -> int:
        ledger = self._ledger
        stores = ledger.of_kind("shared store")
        staged = [e for e in ledger.sources(stores) if e.kind == "load"]
        for bits in (8, 16):
            narrow = (entry for entry in staged if self._own_bits(entry) <= bits)
            if total_runs(narrow) > total_runs(staged) / 2:
                return bits
        return FLOAT_BITS


def _narrow_bits(ledger: Ledger, load: Entry) -> int:
    """The width of the values that it fetches, going by how they are unpacked."""
    users = (user for user in ledger.direct_users(load) if user.kind not in MEMORY)
    return min(8 * int(load.width), FLOAT_BITS, *(_bits_taken(user.operation) for user in users))


def _bits_taken(operation: Operation) -> int:
    opcode, operands = operation.opcode, operation.operands
    if (
        opcode == "IDP"
        or _BYTE_TYPES.intersection(operation.modifiers)
        or (opcode == "LOP3" and _BYTE_MASKS.intersection(operands))
        or (opcode == "SGXT" and operands[-1] in ("0x8", "0x4"))
        or (opcode == "PRMT" and any(map(_takes_a_byte, operands[2:3])))
    ):
        return 8
    return 16 if opcode in _HALVES or _HALF_MASKS.intersection(operands) else FLOAT_BITS


def are_packed(ledger: Ledger, loads: Collection[Entry]) -> bool:
    """Whether many of them fetch values of under 32 bits."""
    packed = (entry for entry in loads if _narrow_bits(ledger, entry) < FLOAT_BITS)
    return total_runs(packed) > total_runs(loads) / 4


def _takes_a_byte(selector: str) -> bool:
    """Each digit picks a byte of the result. A value is padded with one byte, or with its sign."""
    digits = selector.removeprefix("0x").zfill(4)
    return selector.startswith("0x") and len(set(digits[:3])) == 1 and digits[3] != digits[0]


def _values_read(entry: Entry) -> list[str]:
    return [name for name in entry.operation.reads if "R" in name]


def passes_on(entry: Entry) -> bool:
    opcode = entry.operation.opcode
    return repacks(entry) or opcode in ("F2FP", "SGXT", "SEL", "FSEL", "SHFL", "R2UR")


def _adds(entry: Entry) -> bool:
    return entry.operation.opcode in ADDS and not repacks(entry)


def _scales_or_shifts(entry: Entry) -> bool:
    return entry.role == "arithmetic" and entry.operation.opcode in (*ADDS, *MULTIPLIES)
