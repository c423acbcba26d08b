"""Translate line numbers from the profiled copy of a file to the file as it is now."""

from collections.abc import Sequence
from difflib import SequenceMatcher

# Matching takes quadratic time, so longer texts are matched without their commonest lines.
_LONGEST_EXACT = 1500


class LineMap:
    def __init__(self, profiled: Sequence[str], current: Sequence[str]) -> None:
        # Re-indenting or reformatting inside a line doesn't make it another line.
        old, new = (["".join(line.split()) for line in text] for text in (profiled, current))
        self.is_identity = old == new
        self._length = len(new)
        self._kept: dict[int, int] = {}
        self._near: dict[int, int] = {}
        matcher = SequenceMatcher(None, old, new, autojunk=len(old) > _LONGEST_EXACT)
        unchanged = [("equal", 0, len(old), 0, len(new))]
        for tag, start, end, new_start, new_end in (
            unchanged if self.is_identity else matcher.get_opcodes()
        ):
            for offset in range(end - start):
                table = self._kept if tag == "equal" else self._near
                table[start + offset] = max(min(new_start + offset, new_end - 1), new_start)
        self._follow_moves(old, new)
        # Braces and blank lines are common to unrelated files.
        telling = [number for number, line in enumerate(old) if len(line) > 3]
        kept = sum(number in self._kept for number in telling)
        shorter = min(len(telling), sum(len(line) > 3 for line in new))
        self.similarity = kept / shorter if shorter else float(self.is_identity)

    def translate(self, line: int) -> tuple[int, bool]:
        """The line's number now, and whether it was edited or removed (then the nearest line)."""
        if line - 1 in self._kept:
            return self._kept[line - 1] + 1, False
        return max(min(self._near.get(line - 1, line - 1) + 1, self._length), 1), True

    def _follow_moves(self, old: list[str], new: list[str]) -> None:
        """A diff sees moved code as removed and added. Pair the lines that are unmistakable."""
        taken = set(self._kept.values())
        added = _unique({number: line for number, line in enumerate(new) if number not in taken})
        for line, number in _unique({number: old[number] for number in self._near}).items():
            if len(line) > 3 and line in added:
                self._kept[number] = added[line]


def _unique(lines: dict[int, str]) -> dict[str, int]:
    first = {line: number for number, line in reversed(lines.items())}
    last = {line: number for number, line in lines.items()}
    return {line: number for line, number in last.items() if first[line] == number}
