"""The SASS of a cubin's functions.

nvdisasm is slow to start, and unrolled code repeats itself. So one run decodes the distinct
instructions of any number of functions, as bare code. That also suits a Volta cubin and an image
that was already loaded, both of which it would refuse whole.
"""

import re
import struct
from collections.abc import Iterable, Mapping
from contextlib import closing
from functools import cached_property
from itertools import chain, count

from ncu_mcp.report.model import INSTRUCTION_BYTES
from ncu_mcp.report.readers.native import nvdisasm
from ncu_mcp.report.readers.native.cubin import Cubin, Function

_TURING = 75  # whose decoder reads Volta's instructions too
# No constant is likely to lie near this address, so an operand that does is relative to the code.
_BASE = 0x5A5A_8000_0000
_RELATIVE = re.compile(rf"{_BASE >> 32:#x}[0-9a-f]{{8}}\b")
_INSTRUCTION = re.compile(r"/\*([0-9a-f]+)\*/ +([^;\n]*);")
_WORD = struct.Struct(f"{INSTRUCTION_BYTES}s")
_UNLINKED = " 0x0"

_Decoded = tuple[str, int | None, str]  # the texts around a target, and its distance


class Disassembly:
    """Starts at once. `close` ends it."""

    def __init__(self, architecture: int, functions: Iterable[Function]) -> None:
        words = chain.from_iterable(map(_words, functions))
        self._words = list(dict.fromkeys(words))
        options = "--binary", f"SM{max(architecture, _TURING)}", "--base-address", hex(_BASE)
        self._run = nvdisasm.Run(b"".join(self._words), *options)

    def texts(self, cubin: Cubin, addresses: Mapping[str, int]) -> dict[int, str]:
        """By address, and with targets as addresses. Empty if nvdisasm can't give them."""
        texts, decoded = {}, self._decoded
        for name, address in addresses.items():
            for pc, word in zip(count(address, INSTRUCTION_BYTES), _words(cubin.functions[name])):
                if word in decoded:
                    start, distance, end = decoded[word]
                    texts[pc] = start if distance is None else f"{start}{pc + distance:#x}{end}"
            for offset, wanted in cubin.unlinked(name).items():
                if (text := texts.get(address + offset, "")).endswith(_UNLINKED):
                    is_call = "CALL" in text and wanted.symbol in addresses
                    operand = hex(addresses[wanted.symbol]) if is_call else wanted
                    texts[address + offset] = f"{text.removesuffix(_UNLINKED)} {operand}"
        return texts

    def close(self) -> None:
        self._run.close()

    @cached_property
    def _decoded(self) -> dict[bytes, _Decoded]:
        decoded: dict[bytes, _Decoded] = {}
        for place, spaced in _INSTRUCTION.findall(self._run.output()):
            address, text = int(place, 16), " ".join(spaced.split())
            word = self._words[(address - _BASE) // INSTRUCTION_BYTES]
            if target := _RELATIVE.search(text):
                distance = int(target[0], 16) - address
                decoded[word] = text[: target.start()], distance, text[target.end() :]
            else:
                decoded[word] = text, None, ""
        return decoded


def disassemble(cubin: Cubin, addresses: Mapping[str, int]) -> dict[int, str]:
    functions = (cubin.functions[name] for name in addresses)
    with closing(Disassembly(cubin.architecture, functions)) as disassembly:
        return disassembly.texts(cubin, addresses)


def _words(function: Function) -> list[bytes]:
    return [word for (word,) in _WORD.iter_unpack(function.code)]
