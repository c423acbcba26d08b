"""The procedure and loops around a line of free-form Fortran."""

import re

from ncu_mcp.results.source import Excerpt, Outline
from ncu_mcp.source.structure.outline import Focus, one_line

_PROCEDURE = re.compile(r"(?!end\b)[\w\s(),=*]*?\b(?:subroutine|function|program)\s+(\w+)", re.I)
# A loop with a statement label ends at that label, so it is left out.
_DO = re.compile(r"(?:\w+\s*:\s*)?do\b(?!\s*[\d=])", re.I)
_END_DO = re.compile(r"end\s*do\b", re.I)


class FortranFile:
    def __init__(self, text: str) -> None:
        self._lines = [line.partition("!")[0].strip() for line in text.split("\n")]

    def outline(self, line: int, focus: Focus) -> Outline:
        procedure = None
        loops: list[Excerpt] = []
        for number, text in enumerate(self._lines[:line], 1):
            if match := _PROCEDURE.match(text[:200]):
                procedure, loops = Excerpt(number, match[1]), []
            elif _DO.match(text):
                loops.append(Excerpt(number, one_line(text)))
            elif _END_DO.match(text) and number < line:
                loops = loops[:-1]
        return Outline(procedure, tuple(loops))
