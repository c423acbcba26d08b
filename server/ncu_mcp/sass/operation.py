"""What a line of SASS does: its kind, the registers it writes and reads, and where it jumps."""

import re
from functools import cached_property, lru_cache
from itertools import product
from sys import intern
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
    "tensor-memory access",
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
    "shared store": "STS STSM STAS",
    "shared atomic": "ATOMS REDAS",
    "constant load": "LDC LDCU",
    "special-register read": "S2R S2UR",
    "FP64 instruction": "DADD DMUL DFMA DSETP DMNMX",
    "special function": "MUFU I2F F2I F2F FRND POPC FLO BREV FCHK",
    "tensor-memory access": "LDTM STTM UTCCP UTCSHIFT UTCATOMSWS",
    "barrier": "BAR SYNCS ARRIVES UCGABAR_ARV UCGABAR_WAIT UTCBAR",
    "fence": "MEMBAR ERRBAR FENCE LDGDEPBAR DEPBAR UTMACMDFLUSH",
    "warp exchange": "SHFL MATCH REDUX MOVM",
    "branch": "BRA BRX BRXU JMP JMX CALL RET EXIT BSSY BSYNC BREAK WARPSYNC",
}
_KINDS = {opcode: kind for kind, opcodes in _OPCODES.items() for opcode in opcodes.split()}
GLOBAL: tuple[Kind, ...] = ("load", "store", "atomic")
SHARED: tuple[Kind, ...] = ("shared load", "shared store", "shared atomic")
MEMORY: tuple[Kind, ...] = (*GLOBAL, *SHARED, "local access")
_BULK_COPIES = ("UTMALDG", "UTMASTG", "UTMAREDG", "UBLKCP", "UBLKRED")
# A bulk copy names the space that it writes, and then the one that it reads.
_BULK_KINDS: dict[tuple[str, ...], Kind] = {("G", "S"): "store", ("S", "S"): "shared store"}
_WIDTHS = {"U8": 1, "S8": 1, "U16": 2, "S16": 2, "64": 8, "F64": 8, "128": 16, "256": 32}
_CONVERSIONS = ("I2F", "I2FP", "F2I", "F2F")
_FLOAT_MATH = frozenset(
    map("".join, product("FHD", ("FMA", "MUL", "ADD"), ("", "2"), ("", "32I", "_32I")))
)
_PAIRED = ("FFMA2", "FMUL2", "FADD2")  # two FP32 operations for each thread
_WIDE_BY_DEFAULT = (*_PAIRED, "CS2R")
_WRITE_NOTHING = ("BAR", "NANOSLEEP", "R2P")
# These name a predicate result before their register result.
_PREDICATE_FIRST = ("SHFL", "ATOM", "ATOMG", "LOP3", "ULOP3", "LD", "LDG", "MATCH", "TEX", "TLD")
_WARP_BYTES = 128  # in one register of each thread
_INPUT_BITS = {"DMMA": 64, "TF32": 32, "S4": 4, "U4": 4, "OMMA": 4, "IMMA": 8, "QMMA": 8, "BMMA": 1}
_ROW_REGISTERS = {"16dp128bit": 2, "16dp256bit": 4}

_SHAPE = re.compile(r"(\d+)x(\d+)x(\d+)|(16|8)(8)(\d+)")
_PARTS = re.compile(r"\s*(?:@(!?U?P\w)\s+)?([\w.]*)(.*)", re.DOTALL)
_REGISTER = re.compile(r"(?<![\w.])(U?[RP])(\d+)(\.64)?")
_BARE_REGISTER = re.compile(r"U?R(?:\d+|Z)\b")
_BARE_PREDICATE = re.compile(r"U?P[\dT]$")
_BASE_AND_OFFSET = re.compile(r"\[([^\]]+?)(?:\+(-?0x[0-9a-f]+))?\]")
_ADDRESS = re.compile(r"(?:^|\s)0x([0-9a-f]+)$")


class Operation:
    """What every pass over the code asks of it is worked out at once."""

    def __init__(
        self, opcode: str, modifiers: tuple[str, ...], operands: tuple[str, ...], guard: str | None
    ) -> None:
        self.opcode, self.modifiers, self.operands = opcode, modifiers, operands
        self.guard = guard  # the predicate that it runs under
        self.kind = _kind(opcode, modifiers)
        # The compiler also makes constants with a half-precision multiply-add of zeros.
        is_constant = opcode == "HFMA2" and operands[1:3] == ("-RZ", "RZ")
        self.is_move = is_constant or opcode in ("MOV", "UMOV") or "MOV" in modifiers
        self.is_float_math = opcode in _FLOAT_MATH and not self.is_move
        self.special_register = operands[-1] if operands and operands[-1][:2] == "SR" else ""
        self.results = self._count_results()  # how many of the leading operands are written
        self.writes = self._registers(range(self.results))
        reads = self._registers(range(self.results, len(operands)))
        self.reads = reads | {guard.removeprefix("!")} if guard else reads
        self.width = self._bytes_moved()  # by one thread, if it is a memory instruction
        self.target = self._find_target() if self.kind == "branch" else None

    @property
    def is_conversion(self) -> bool:
        return self.opcode in _CONVERSIONS

    @property
    def reads_thread_index(self) -> bool:
        return self.special_register.startswith(("SR_TID", "SR_LANEID"))

    @property
    def is_paired(self) -> bool:
        return self.opcode in _PAIRED

    @property
    def is_float_atomic(self) -> bool:
        return any(name.startswith(("F16", "BF16", "F32", "F64")) for name in self.modifiers)

    @property
    def is_bulk_copy(self) -> bool:
        """Whether the TMA unit moves the data, so that lanes and widths mean nothing."""
        return self.opcode in _BULK_COPIES

    @property
    def is_async_load(self) -> bool:
        """Whether it copies from global to shared memory while the warp goes on."""
        return self.kind == "load" and (self.is_bulk_copy or self.opcode == "LDGSTS")

    @property
    def is_async_maths(self) -> bool:
        """WGMMA and `tcgen05` work while the warp that issued them waits."""
        return self.opcode.endswith("GMMA") or self.is_in_tensor_memory

    @property
    def is_in_tensor_memory(self) -> bool:
        """Whether it is a `tcgen05` product, which one thread issues for the whole SM."""
        return self.kind == "tensor instruction" and self.opcode.startswith("UTC")

    @property
    def polls_barrier(self) -> bool:
        return self.opcode == "SYNCS" and "PHASECHK" in self.modifiers

    def _bytes_moved(self) -> int:
        if self.opcode in ("LDSM", "STSM"):
            return 4 * self._width(0)
        return next(filter(None, map(_WIDTHS.get, self.modifiers)), 4)

    @property
    def address(self) -> tuple[str, int]:
        """The base and the constant offset of the last address, such as `R2.64` and 4."""
        found = _BASE_AND_OFFSET.findall(" ".join(self.operands))
        return (found[-1][0], int(found[-1][1] or "0", 16)) if found else ("", 0)

    @cached_property
    def address_registers(self) -> frozenset[str]:
        return frozenset().union(
            *(self._registers(range(i, i + 1)) for i, o in enumerate(self.operands) if "[" in o)
        )

    def _find_target(self) -> int | None:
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

    def _count_results(self) -> int:
        if not self.operands or self.kind == "branch" or self.opcode in _WRITE_NOTHING:
            return 0
        first, *rest = self.operands
        if _BARE_PREDICATE.match(first):
            pair = self.opcode in _PREDICATE_FIRST or (rest and _BARE_PREDICATE.match(rest[0]))
            return 2 if pair and len(rest) > 1 else 1
        if not _BARE_REGISTER.match(first):
            return 0
        if self.opcode in ("TEX", "TLD", "TLD4", "TXD") or "256" in self.modifiers:
            return 2
        count = 1
        while count < len(rest) and _BARE_PREDICATE.match(self.operands[count]):
            count += 1  # a carry
        return count

    def _registers(self, positions: range) -> frozenset[str]:
        names: list[str] = []
        for position in positions[: len(self.operands)]:
            operand = self.operands[position]
            for bank, number, is_pair in _registers_in(operand):
                if bank.endswith("P"):
                    width = 1
                elif "[" in operand:
                    # Before Ampere, only `.E` shows that an address is a pair.
                    is_long = "E" in self.modifiers and not any(".64" in o for o in self.operands)
                    width = 2 if is_pair or is_long else 1
                else:
                    width = self._width(position)
                names += _consecutive(bank, number, width)
        return frozenset(names)

    def _width(self, position: int) -> int:
        """How many consecutive registers the operand at `position` stands for."""
        is_result = position < self.results
        modifiers = self.modifiers
        if self.kind == "instruction" and not modifiers and self.opcode not in _WIDE_BY_DEFAULT:
            return 1
        if self.opcode in _CONVERSIONS:
            return 2 if self._converted_type(is_result).endswith("64") else 1
        if self.kind == "FP64 instruction":
            return 1 if self.opcode == "MUFU" else 2
        if self.kind == "tensor instruction":
            return self._fragment(position)
        if self.opcode in ("LDTM", "STTM"):
            return self._tensor_memory_registers()
        if self.is_paired:
            return 2 if is_result or "F32x2" in self.operands[position] else 1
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

    def _tensor_memory_registers(self) -> int:
        repeats = next((int(name[1:]) for name in self.modifiers if re.fullmatch(r"x\d+", name)), 1)
        return repeats * next(
            (n for name, n in _ROW_REGISTERS.items() if name in self.modifiers), 1
        )

    @cached_property
    def shape(self) -> tuple[int, int, int] | None:
        """M, N and K of a matrix instruction that spells them out."""
        match = next(filter(None, map(_SHAPE.fullmatch, self.modifiers)), None)
        if not (match and self.kind == "tensor instruction"):
            return None
        rows, columns, depth = map(int, filter(None, match.groups()))
        return rows, columns, depth

    def _fragment(self, position: int) -> int:
        """Registers per thread of D, A, B or C in a matrix multiply."""
        rows, columns, depth = self.shape or (16, 8, 16)
        if self.opcode.endswith("GMMA"):
            is_sum = self.operands[position] == self.operands[0]
            return columns // (4 if self.modifiers[1:2] == ("F16",) else 2) if is_sum else 4
        if position > 3 or self.is_in_tensor_memory:
            return 1  # sparsity metadata or a scale
        if position in (0, 3):
            sums = 8 if self.opcode == "DMMA" else 2 if self.modifiers[1:2] == ("F16",) else 4
            return max(rows * columns * sums // _WARP_BYTES, 1)
        values = (
            rows // (2 if "SP" in self.modifiers else 1) if position == 1 else columns
        ) * depth
        bits = next(
            (n for name, n in _INPUT_BITS.items() if name in (*self.modifiers, self.opcode)), 16
        )
        return max(values * bits // 8 // _WARP_BYTES, 1)


@lru_cache(maxsize=2**10)
def _kind(opcode: str, modifiers: tuple[str, ...]) -> Kind:
    if opcode.endswith("MMA"):
        return "tensor instruction"
    if opcode == "UBLKCP":
        return _BULK_KINDS.get(modifiers[:2], "load")
    is_double = not {"F64", "RCP64H", "RSQ64H"}.isdisjoint(modifiers)
    kind = _KINDS.get(opcode, "instruction")
    return "FP64 instruction" if is_double and kind == "special function" else kind


@lru_cache(maxsize=2**12)
def _registers_in(operand: str) -> tuple[tuple[str, int, bool], ...]:
    """Each one's bank and number, and whether it is spelt as a pair or as a descriptor."""
    return tuple(
        (
            match[1],
            int(match[2]),
            bool(match[3]) or (operand[: match.start()].endswith("desc[") and operand[0] != "i"),
        )
        for match in _REGISTER.finditer(operand)
    )


@lru_cache(maxsize=2**12)
def _consecutive(bank: str, first: int, count: int) -> tuple[str, ...]:
    return tuple(f"{bank}{first + i}" for i in range(count))


@lru_cache(maxsize=2**14)
def parse_sass(text: str | None) -> Operation:
    match = _PARTS.match(text or "")
    assert match  # every part is optional
    guard, mnemonic, rest = match.groups()
    opcode, *modifiers = map(intern, mnemonic.split("."))
    operands = map(intern, filter(None, map(str.strip, rest.rstrip("; ").split(","))))
    return Operation(opcode, tuple(modifiers), tuple(operands), None if guard == "PT" else guard)
