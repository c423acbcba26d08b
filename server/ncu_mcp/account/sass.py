"""What a line of SASS does: its kind, the registers it writes and reads, and where it jumps."""

import re
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Literal

Kind = Literal[
    "load",
    "store",
    "atomic",
    "local access",
    "shared load",
    "shared store",
    "shared atomic",
    "constant load",
    "special-register read",
    "FP64 instruction",
    "special function",
    "tensor instruction",
    "barrier",
    "fence",
    "warp exchange",
    "branch",
    "instruction",
]

_OPCODES: dict[Kind, str] = {
    "load": "LD LDG LDGSTS TEX TLD TLD4 TXD SULD UTMALDG UBLKCP",
    "store": "ST STG SUST UTMASTG",
    "atomic": "ATOM ATOMG RED REDG SUATOM SURED UTMAREDG UBLKRED",
    "local access": "LDL STL",
    "shared load": "LDS LDSM",
    "shared store": "STS STSM",
    "shared atomic": "ATOMS",
    "constant load": "LDC LDCU",
    "special-register read": "S2R S2UR",
    "FP64 instruction": "DADD DMUL DFMA DSETP DMNMX",
    "special function": "MUFU I2F F2I F2F FRND POPC FLO BREV FCHK",
    "barrier": "BAR SYNCS ARRIVES UCGABAR_WAIT",
    "fence": "MEMBAR ERRBAR FENCE LDGDEPBAR DEPBAR",
    "warp exchange": "SHFL MATCH REDUX MOVM",
    "branch": "BRA BRX BRXU JMP JMX CALL RET EXIT BSSY BSYNC BREAK WARPSYNC",
}
_KINDS = {opcode: kind for kind, opcodes in _OPCODES.items() for opcode in opcodes.split()}
GLOBAL: tuple[Kind, ...] = ("load", "store", "atomic")
SHARED: tuple[Kind, ...] = ("shared load", "shared store", "shared atomic")
MEMORY: tuple[Kind, ...] = (*GLOBAL, *SHARED, "local access")
_BULK_COPIES = ("UTMALDG", "UTMASTG", "UTMAREDG", "UBLKCP", "UBLKRED")
_WIDTHS = {"U8": 1, "S8": 1, "U16": 2, "S16": 2, "64": 8, "F64": 8, "128": 16, "256": 32}
_CONVERSIONS = ("I2F", "I2FP", "F2I", "F2F")
_FLOAT_MATH = ("FFMA", "FMUL", "FADD", "FFMA2", "HFMA2", "HMUL2", "HADD2", "DFMA", "DMUL", "DADD")
_WRITE_NOTHING = ("BAR", "NANOSLEEP", "R2P")
# These name a predicate result before their register result.
_PREDICATE_FIRST = ("SHFL", "ATOM", "ATOMG", "LOP3", "ULOP3", "LD", "LDG", "MATCH", "TEX", "TLD")

_PARTS = re.compile(r"\s*(?:@(!?U?P\w)\s+)?([\w.]*)(.*)", re.DOTALL)
_REGISTER = re.compile(r"(?<![\w.])(U?[RP])(\d+)(\.64)?")
_BARE_REGISTER = re.compile(r"U?R(?:\d+|Z)\b")
_BARE_PREDICATE = re.compile(r"U?P[\dT]$")
_ADDRESS = re.compile(r"(?:^|\s)0x([0-9a-f]+)$")


@dataclass(frozen=True)
class Operation:
    opcode: str
    modifiers: tuple[str, ...]
    operands: tuple[str, ...]
    guard: str | None  # the predicate that it runs under

    @cached_property
    def kind(self) -> Kind:
        if self.opcode.endswith("MMA"):
            return "tensor instruction"
        is_double = not {"F64", "RCP64H", "RSQ64H"}.isdisjoint(self.modifiers)
        kind = _KINDS.get(self.opcode, "instruction")
        return "FP64 instruction" if is_double and kind == "special function" else kind

    @property
    def is_conversion(self) -> bool:
        return self.opcode in _CONVERSIONS

    @property
    def is_move(self) -> bool:
        """The compiler also makes constants with a half-precision multiply-add of zeros."""
        is_constant = self.opcode == "HFMA2" and self.operands[1:3] == ("-RZ", "RZ")
        return is_constant or self.opcode in ("MOV", "UMOV") or "MOV" in self.modifiers

    @property
    def reads_thread_index(self) -> bool:
        return any(operand.startswith(("SR_TID", "SR_LANEID")) for operand in self.operands)

    @property
    def is_float_math(self) -> bool:
        return self.opcode in _FLOAT_MATH and not self.is_move

    @property
    def is_float_atomic(self) -> bool:
        return any(name.startswith(("F16", "BF16", "F32", "F64")) for name in self.modifiers)

    @property
    def is_bulk_copy(self) -> bool:
        """Whether the TMA unit moves the data, so that lanes and widths mean nothing."""
        return self.opcode in _BULK_COPIES

    @cached_property
    def width(self) -> int:
        """The bytes that one thread of a memory instruction moves."""
        if self.opcode in ("LDSM", "STSM"):
            return 4 * self._width(0)
        return next((_WIDTHS[name] for name in self.modifiers if name in _WIDTHS), 4)

    @cached_property
    def address_registers(self) -> frozenset[str]:
        return frozenset().union(
            *(self._registers(range(i, i + 1)) for i, o in enumerate(self.operands) if "[" in o)
        )

    @cached_property
    def target(self) -> int | None:
        if self.opcode not in ("BRA", "JMP", "CALL") or not self.operands:
            return None
        address = _ADDRESS.search(self.operands[-1])
        return int(address[1], 16) if address else None

    @property
    def falls_through(self) -> bool:
        if self.opcode not in ("BRA", "BRX", "BRXU", "JMP", "JMX", "RET", "EXIT"):
            return True
        has_condition = self.opcode == "BRA" and len(self.operands) > 1
        return bool(self.guard) or has_condition or not {"DIV", "CONV"}.isdisjoint(self.modifiers)

    @cached_property
    def writes(self) -> frozenset[str]:
        return self._registers(range(self.results))

    @cached_property
    def reads(self) -> frozenset[str]:
        named = self._registers(range(self.results, len(self.operands)))
        return named | {self.guard.removeprefix("!")} if self.guard else named

    @cached_property
    def results(self) -> int:
        """How many of the leading operands are written."""
        if not self.operands or self.kind == "branch" or self.opcode in _WRITE_NOTHING:
            return 0
        first, *rest = self.operands
        if _BARE_PREDICATE.match(first):
            pair = self.opcode in _PREDICATE_FIRST or (rest and _BARE_PREDICATE.match(rest[0]))
            return 2 if pair and len(rest) > 1 else 1
        if not _BARE_REGISTER.match(first):
            return 0
        if self.opcode in ("TEX", "TLD", "TLD4", "TXD"):
            return 2
        count = 1
        while count < len(rest) and _BARE_PREDICATE.match(self.operands[count]):
            count += 1  # a carry
        return count

    def _registers(self, positions: range) -> frozenset[str]:
        names: set[str] = set()
        for position in positions[: len(self.operands)]:
            operand = self.operands[position]
            for match in _REGISTER.finditer(operand):
                bank, number, pair = match.groups()
                if bank.endswith("P"):
                    width = 1
                elif "[" in operand:
                    is_descriptor = operand[: match.start()].endswith("desc[")
                    # Before Ampere, only `.E` shows that an address is a pair.
                    is_long = "E" in self.modifiers and not any(".64" in o for o in self.operands)
                    width = 2 if pair or is_descriptor or is_long else 1
                else:
                    width = self._width(position)
                names.update(f"{bank}{int(number) + i}" for i in range(width))
        return frozenset(names)

    def _width(self, position: int) -> int:
        """How many consecutive registers the operand at `position` stands for."""
        is_result = position < self.results
        modifiers = self.modifiers
        if self.opcode in _CONVERSIONS:
            return 2 if self._converted_type(is_result).endswith("64") else 1
        if self.kind == "FP64 instruction":
            return 1 if self.opcode == "MUFU" else 2
        if self.kind == "tensor instruction":
            return self._fragment(position)
        if "WIDE" in modifiers:
            return 2 if is_result or position == self.results + 2 else 1
        if self.opcode in ("LDSM", "STSM"):
            return 4 if "4" in modifiers else 2 if "2" in modifiers else 1
        if self.opcode == "CS2R":
            return 1 if "32" in modifiers else 2
        if "128" in modifiers or "256" in modifiers:
            return 4
        is_wide_atomic = "atomic" in self.kind and any(m.endswith("64") for m in modifiers)
        return 2 if "64" in modifiers or is_wide_atomic else 1

    def _converted_type(self, of_result: bool) -> str:
        """A conversion names the result's type first, and leaves out 32-bit defaults."""
        types = [m for m in self.modifiers if re.fullmatch(r"B?[FSU]\d+", m)]
        if self.opcode == "F2F":
            return "".join(types[:1] if of_result else types[1:2])
        wants_float = of_result == self.opcode.startswith("I2F")
        return next((name for name in types if ("F" in name) == wants_float), "")

    def _fragment(self, position: int) -> int:
        """Registers per thread of D, A, B or C in a warp-wide matrix multiply."""
        if self.opcode == "DMMA":
            return 4 if position in (0, 3) else 2
        if position in (0, 3):
            return 4 if "F32" in self.modifiers or self.opcode == "IMMA" else 2
        is_short = "1684" in self.modifiers or (
            "1688" in self.modifiers and "TF32" not in self.modifiers
        )
        return (4 if position == 1 else 2) // (2 if is_short else 1)


@lru_cache(maxsize=2**14)
def parse_sass(text: str | None) -> Operation:
    match = _PARTS.match(text or "")
    assert match  # every part is optional
    guard, mnemonic, rest = match.groups()
    opcode, *modifiers = mnemonic.split(".")
    operands = filter(None, (operand.strip() for operand in rest.rstrip("; ").split(",")))
    return Operation(opcode, tuple(modifiers), tuple(operands), None if guard == "PT" else guard)
