"""Pair each file that a report names with its text, from the checkout or from the report."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ncu_mcp.model import KernelCode
from ncu_mcp.source.checkout import Checkout, path_parts
from ncu_mcp.source.inlining import Owner, owner_of
from ncu_mcp.source.line_map import LineMap

FileState = Literal[
    "same",  # the checkout's file equals the report's copy
    "differs",  # it was edited, and lines are translated
    "unverified",  # the report has no copy to check it against
    "mismatched",  # no copy either, but its size is not that of the file that was compiled
    "ambiguous",
    "not_found",
]

# Below this, a file of the same name is another file, not an edited one.
_LEAST_SIMILARITY = 0.3
_MOST_COMPARED = 24


@dataclass(frozen=True, slots=True)
class SourceLine:
    number: int  # in the checkout's file, where there is one
    text: str | None
    is_edited: bool = False  # `text` is then the line as it was profiled


@dataclass(frozen=True, slots=True)
class SourceFile:
    recorded: str
    name: str  # relative to the root if it is in the checkout, else the end of `recorded`
    state: FileState
    embedded: tuple[str, ...] | None
    current: tuple[str, ...] | None = None
    line_map: LineMap | None = None
    candidates: tuple[str, ...] = ()
    has_compiled_size: bool = False

    def line(self, recorded: int) -> SourceLine:
        number, is_edited = (
            self.line_map.translate(recorded) if self.line_map else (recorded, False)
        )
        lines, position = self.text_around(recorded)
        text = lines[position - 1] if 0 < position <= len(lines) else None
        return SourceLine(number, text, is_edited)

    def text_around(self, recorded: int) -> tuple[tuple[str, ...], int]:
        """The copy that holds the line as it was profiled, and the line's number in that copy."""
        if self.line_map and self.current:
            number, is_edited = self.line_map.translate(recorded)
            if not is_edited:
                return self.current, number
        return self.embedded or self.current or (), recorded


def split_lines(text: str) -> tuple[str, ...]:
    """As a compiler counts them: `splitlines` would also break at a form feed."""
    return tuple(text.removeprefix("\ufeff").replace("\r\n", "\n").rstrip("\n").split("\n"))


def decode(content: bytes) -> tuple[str, ...]:
    return split_lines(content.decode("utf-8", "replace"))


Mapper = Callable[[tuple[str, ...], tuple[str, ...]], LineMap]


class SourceFiles:
    """One call's view of the files. It reads the checkout afresh, so it is never stale."""

    def __init__(self, code: KernelCode, checkout: Checkout | None, mapper: Mapper) -> None:
        self._code = code
        self._checkout = checkout
        self._mapper = mapper
        self.used: dict[str, SourceFile] = {}

    def __getitem__(self, recorded: str) -> SourceFile:
        if recorded not in self.used:
            self.used[recorded] = self._find(recorded)
        return self.used[recorded]

    def _find(self, recorded: str) -> SourceFile:
        text = self._code.sources.get(recorded)
        embedded = split_lines(text) if text else None
        checkout = self._checkout
        length, paths = checkout.matches(recorded) if checkout else (0, [])
        # A project's own `barrier.h` is not the toolkit's.
        if not checkout or (length < 2 and owner_of(recorded) is not Owner.USER):
            return SourceFile(recorded, self._short_name(recorded), "not_found", embedded)
        contents = {p: data for p in paths[:_MOST_COMPARED] if (data := checkout.read(p))}
        size = self._code.source_sizes.get(recorded)
        right_size = [path for path, data in contents.items() if size in _sizes(data)]
        maps: dict[Path, LineMap] = {}
        if embedded:
            maps = {path: self._mapper(embedded, decode(data)) for path, data in contents.items()}
            fitting = [path for path in maps if maps[path].is_identity]
            fitting = fitting or [p for p in maps if maps[p].similarity >= _LEAST_SIMILARITY]
        else:
            fitting = right_size or list(contents)
        fitting += paths[_MOST_COMPARED:]
        if len(fitting) != 1 or fitting[0] not in contents:
            names = tuple(map(checkout.relative, fitting))
            state: FileState = "ambiguous" if names else "not_found"
            short = self._short_name(recorded)
            return SourceFile(recorded, short, state, embedded, candidates=names)
        (path,) = fitting
        if embedded:
            state = "same" if maps[path].is_identity else "differs"
        else:
            state = "mismatched" if size and not right_size else "unverified"
        return SourceFile(
            recorded,
            checkout.relative(path),
            state,
            embedded,
            decode(contents[path]),
            maps.get(path),
            has_compiled_size=path in right_size,
        )

    def _short_name(self, recorded: str) -> str:
        """The file's name, and its folder too if the kernel has two files of that name."""
        files = {frame.file for i in self._code.instructions for frame in i.frames}
        names = Counter(name for file in files for name in path_parts(file)[-1:])
        parts = path_parts(recorded) or ["?"]
        return "/".join(parts[-2 if names[parts[-1]] > 1 else -1 :])


def _sizes(content: bytes) -> tuple[int, ...]:
    """Its size as it is, and with either line ending: git converts them between systems."""
    unix = len(content) - content.count(b"\r\n")
    return len(content), unix, unix + content.count(b"\n")
