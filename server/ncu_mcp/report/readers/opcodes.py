"""The opcode mix of a launch, in which matrix instructions keep their shapes and types."""

from collections import Counter
from collections.abc import Mapping

PLAIN = "sass__inst_executed_per_opcode"
WITH_MODIFIERS = "sass__inst_executed_per_opcode_with_modifier_all"
NO_SASS = ("", "N/A", "???")  # what `ncu` gives for an instruction that it can't disassemble


def opcode_mix(counts: Mapping[str, int]) -> dict[str, int]:
    """`FFMA.FTZ` counts as `FFMA`, but `HMMA.16816.F32` says how much work it does."""
    mix: Counter[str] = Counter()
    for mnemonic, count in counts.items():
        opcode = mnemonic.partition(".")[0]
        mix[mnemonic if opcode.endswith("MMA") else opcode] += int(count)
    return dict(+mix)


def plain_opcodes(mix: Mapping[str, int]) -> list[tuple[str, int]]:
    """The instances of `PLAIN` that an `opcode_mix` stands for."""
    counts: Counter[str] = Counter()
    for mnemonic, count in mix.items():
        counts[mnemonic.partition(".")[0]] += count
    return counts.most_common()
