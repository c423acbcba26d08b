"""Choose a parser by file name. Each is imported on first use, to keep start-up short."""

from typing import Protocol

from ncu_mcp.results.source import Outline
from ncu_mcp.source.checkout import language_of
from ncu_mcp.source.structure.outline import Focus


class ParsedFile(Protocol):
    def outline(self, line: int, focus: Focus) -> Outline: ...


def parse(name: str, text: str) -> ParsedFile | None:
    match language_of(name):
        case "cuda":
            from ncu_mcp.source.structure.cuda import CudaFile

            return CudaFile(text)
        case "python":
            from ncu_mcp.source.structure.python import PythonFile

            return PythonFile(text)
        case "fortran":
            from ncu_mcp.source.structure.fortran import FortranFile

            return FortranFile(text)
    return None
