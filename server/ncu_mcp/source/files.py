"""Pair each file that a report names with its text, from the checkout or from the report."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ncu_mcp.model import KernelCode
from ncu_mcp.results.source import FileState
from ncu_mcp.source.anchor import Anchor, find_anchor
from ncu_mcp.source.checkout import Checkout, decode, language_of, path_parts, split_lines
from ncu_mcp.source.definition import is_misfiled
from ncu_mcp.source.inlining import Owner, owner_of
from ncu_mcp.source.line_map import LineMap

# Below this, a file of the same name is another file, not an edited one.
_LEAST_SIMILARITY = 0.3
_MOST_COMPARED = 24


@dataclass(frozen=True, slots=True)
class SourceLine:
    number: int  # in the checkout's file, where there is one
    copy: tuple[str, ...]  # the file that holds the line as it was profiled
    number_in_copy: int
    is_edited: bool

    @property
    def text(self) -> str | None:
        return (
            self.copy[self.number_in_copy - 1]
            if 0 < self.number_in_copy <= len(self.copy)
            else None
        )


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
    anchor: Anchor | None = None

    def line(self, recorded: int) -> SourceLine:
        lines, number, is_edited = self.embedded or self.current or (), recorded, False
        if self.state == "misfiled":
            lines = ()
        elif self.line_map and self.current:
            number, is_edited = self.line_map.translate(recorded)
            lines = lines if is_edited else self.current
        elif self.anchor and recorded in self.anchor.lines:
            number += self.anchor.shift
        elif self.state == "mismatched":
            lines = ()  # whatever has that number now may be another line
        return SourceLine(number, lines, recorded if is_edited else number, is_edited)


Mapper = Callable[[tuple[str, ...], tuple[str, ...]], LineMap]


class SourceFiles:
    """One call's view of the files. It reads the checkout afresh, so it is never stale."""

    def __init__(
        self, code: KernelCode, kernel: str, checkout: Checkout | None, mapper: Mapper
    ) -> None:
        self._kernel = kernel
        self._code = code
        self._checkout = checkout
        self._mapper = mapper
        self._found: dict[str, SourceFile] = {}

    def __getitem__(self, recorded: str) -> SourceFile:
        if recorded not in self._found:
            self._found[recorded] = self._find(recorded)
        return self._found[recorded]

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
        current = decode(contents[path])
        is_only_file = self._files_named() == {recorded}
        if is_only_file and is_misfiled(
            "\n".join(embedded or current), language_of(path.name), self._kernel
        ):
            state = "misfiled"
        elif embedded:
            state = "same" if maps[path].is_identity else "differs"
        else:
            state = "mismatched" if size and not right_size else "unverified"
        return SourceFile(
            recorded,
            checkout.relative(path),
            state,
            embedded,
            current,
            maps.get(path),
            has_compiled_size=path in right_size,
            anchor=find_anchor(self._code, self._kernel, recorded, current)
            if state == "mismatched"
            else None,
        )

    def _files_named(self) -> set[str]:
        return {frame.file for i in self._code.instructions for frame in i.frames}

    def _short_name(self, recorded: str) -> str:
        """The file's name, and its folder too if the kernel has two files of that name."""
        names = Counter(name for file in self._files_named() for name in path_parts(file)[-1:])
        parts = path_parts(recorded) or ["?"]
        return "/".join(parts[-2 if names[parts[-1]] > 1 else -1 :])


def _sizes(content: bytes) -> tuple[int, ...]:
    """Its size as it is, and with either line ending: git converts them between systems."""
    unix = len(content) - content.count(b"\r\n")
    return len(content), unix, unix + content.count(b"\n")
