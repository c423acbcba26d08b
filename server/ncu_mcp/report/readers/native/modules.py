"""Find the module, in a report's blocks, that holds a launch's machine code."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from msgspec import Struct

from ncu_mcp.report.readers.native.cubin import Cubin
from ncu_mcp.report.readers.native.framing import Framing
from ncu_mcp.report.readers.native.results import read_message, read_result, spans
from ncu_mcp.report.readers.native.wire import Message

_RESULT_MANGLED_NAME = 5
_RESULT_MODULE = 15
_MODULE_REFERENCE = 1
_MODULE_BINARY = 4
_MODULE_RELOCATIONS = 9
_RELOCATED_FUNCTIONS = 1
_FUNCTION_NAME = 1
_FUNCTION_ADDRESS = 2


class Module(Struct, frozen=True):
    cubin: Cubin
    addresses: dict[str, int]  # where its functions were loaded


def find_module(path: Path, framing: Framing, index: int, kernel: str) -> Module | None:
    """The module of launch `index`, whose mangled name is `kernel`. None if it has no cubin."""
    with path.open("rb") as file:
        try:
            return _find(file, framing, index, kernel)
        except ValueError:
            return None


def _find(file: BinaryIO, framing: Framing, index: int, kernel: str) -> Module | None:
    result, _, earlier = read_result(file, framing, index)
    if result.text(_RESULT_MANGLED_NAME) != kernel:
        return None
    references = [link.integer(_MODULE_REFERENCE) for link in result.messages(_RESULT_MODULE)]
    # Processes reuse references, so the nearest earlier module is the right one. Entries with
    # no binary add the addresses of functions that were loaded later.
    addresses: dict[str, int] = {}
    for block in reversed(earlier):
        for span in reversed(list(islice(spans(file, block), block.sources))):
            module = read_message(file, span)
            if module.integer(_MODULE_REFERENCE) not in references:
                continue
            addresses = dict(_addresses(module)) | addresses
            for binary in filter(None, module.blobs(_MODULE_BINARY)):
                cubin = Cubin(bytes(binary))
                loaded = {name: f.address for name, f in cubin.functions.items() if f.address}
                return Module(cubin, loaded | addresses)
    return None


def _addresses(module: Message) -> Iterator[tuple[str, int]]:
    for relocations in module.messages(_MODULE_RELOCATIONS):
        for function in relocations.messages(_RELOCATED_FUNCTIONS):
            yield function.text(_FUNCTION_NAME), function.integer(_FUNCTION_ADDRESS)
