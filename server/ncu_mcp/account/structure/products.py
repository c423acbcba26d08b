"""The multiply-adds that have the form of a matrix product: sums of products of reused values."""

import re
from dataclasses import dataclass

from ncu_mcp.account.entry import Entry, total_runs
from ncu_mcp.account.ledger import Ledger
from ncu_mcp.account.structure.reuse import repacks

_TERMS = {"FFMA": 1, "FFMA2": 2, "DFMA": 1, "HFMA2": 2, "IMAD": 1, "IDP": 4}  # for each thread
_TYPES = {"DFMA": "FP64", "HFMA2": "FP16", "IMAD": "INT8", "IDP": "INT8"}
_REGISTER = re.compile(r"U?R\d+")
_LOADS = ("load", "shared load")
# With fewer terms for each byte of the data, faster arithmetic would only wait for DRAM.
_LEAST_INTENSITY = 2
# Unpacking and scaling a quantised value takes this many steps.
_MOST_STEPS = 4


@dataclass(frozen=True, slots=True)
class Product:
    entries: list[Entry]
    operands: set[Entry]  # the loads that feed them
    terms: float
    type: str  # the narrowest that holds its inputs; TF32 rounds them
    has_two_factors: bool  # in registers, and not one constant or a difference that is squared

    @property
    def value_bytes(self) -> int:
        return {"FP64": 8, "FP16": 2, "INT8": 1}.get(self.type, 4)


def find_product(ledger: Ledger, data_bytes: float) -> Product | None:
    fused = ledger.where(lambda e: e.operation.opcode in _TERMS and e.role == "arithmetic")
    factors = {entry: _loaded_factors(ledger, entry) for entry in fused if _sums(ledger, entry)}
    entries = [entry for entry, loads in factors.items() if loads or not ledger.has_code]
    terms = sum(entry.threads * _TERMS[entry.operation.opcode] for entry in entries)
    if not entries or total_runs(entries) < total_runs(fused) / 3:
        return None
    if terms < _LEAST_INTENSITY * data_bytes:
        return None
    main = max(entries, key=lambda entry: entry.runs)
    operands = set().union(*factors.values())
    kind = _TYPES.get(main.operation.opcode, "FP16" if are_packed(ledger, operands) else "TF32")
    if main.operation.opcode == "IMAD" and not are_packed(ledger, operands):
        return None  # no tensor core takes whole integers
    single = [entry for entry in entries if ledger.has_code and not _has_two(ledger, entry)]
    return Product(entries, operands, terms, kind, total_runs(single) < total_runs(entries) / 2)


def are_packed(ledger: Ledger, loads: set[Entry]) -> bool:
    """Whether most of them fetch values of under 32 bits, which are unpacked before their use."""

    def unpacks(user: Entry) -> bool:
        operation = user.operation
        return (
            operation.opcode in ("PRMT", "IDP")
            or (operation.opcode == "HADD2" and operation.modifiers[:1] == ("F32",))
            or not {"0x10000", "0xffff0000", "0xff", "0xf"}.isdisjoint(operation.operands)
        )

    packed = [e for e in loads if e.width < 4 or any(map(unpacks, ledger.direct_users(e)))]
    return total_runs(packed) > total_runs(loads) / 4


def _factors(entry: Entry) -> list[str]:
    operation = entry.operation
    return _REGISTER.findall(" ".join(operation.operands[operation.results :][:2]))


def _has_two(ledger: Ledger, entry: Entry) -> bool:
    factors = _factors(entry)
    is_constant = any(e.kind == "constant load" for e in ledger.setting(entry, factors))
    return len(set(factors)) == 2 and not is_constant


def _sums(ledger: Ledger, entry: Entry) -> bool:
    """Whether it adds its product to earlier ones. A polynomial multiplies those instead."""
    operation = entry.operation
    addend = _REGISTER.findall(" ".join(operation.operands[operation.results + 2 :]))
    earlier = ledger.setting(entry, addend)
    earlier += [s for e in earlier if _scales(e) for s in ledger.setting(e, e.operation.reads)]
    return not ledger.has_code or any(e.operation.opcode == operation.opcode for e in earlier)


def _loaded_factors(ledger: Ledger, entry: Entry) -> set[Entry]:
    factors = _factors(entry)
    is_square = len(factors) == 2 and factors[0] == factors[1]
    reached, loads = set(ledger.setting(entry, factors)), set()
    for step in range(_MOST_STEPS):
        loads |= {source for source in reached if source.kind in _LOADS}
        passing = (e for e in reached if repacks(e) or (is_square and not step and _subtracts(e)))
        reached = {source for e in passing for source in ledger.setting(e, e.operation.reads)}
    return loads


def _scales(entry: Entry) -> bool:
    return entry.operation.is_move or entry.operation.opcode in ("FMUL", "DMUL")


def _subtracts(entry: Entry) -> bool:
    return entry.operation.opcode in ("FADD", "DADD", "HADD2")
