"""Pair each file that a report names with its text, from the checkout, git or the report."""

import os
from collections import Counter
from functools import cached_property
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from ncu_mcp.report.model import KernelCode, possible_sizes
from ncu_mcp.results.source import FileState
from ncu_mcp.source.anchor import Anchor, find_anchor
from ncu_mcp.source.cache import SourceCache
from ncu_mcp.source.checkout import Checkout, decode, language_of, path_parts, split_lines
from ncu_mcp.source.definition import is_misfiled, without_comments
from ncu_mcp.source.history import IN_DOUBT, History, Past
from ncu_mcp.source.inlining import Owner, owner_of
from ncu_mcp.source.line_map import LineMap

# Below this, a file of the same name is another file, not an edited one.
_LEAST_SIMILARITY = 0.3
_MOST_COMPARED = 24


class SourceLine(Struct, frozen=True):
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


class SourceFile(Struct, frozen=True):
    recorded: str
    name: str  # relative to the root if it is in the checkout, else the end of `recorded`
    state: FileState
    embedded: tuple[str, ...] | None
    current: tuple[str, ...] | None = None
    line_map: LineMap | None = None
    candidates: tuple[str, ...] = ()
    has_compiled_size: bool = False
    anchor: Anchor | None = None
    past: Past | None = None  # None if no history was searched

    @property
    def recovered(self) -> tuple[str, ...]:
        """The build's text, where only the history has it."""
        return self.past.text if self.past and not self.embedded else ()

    def line(self, recorded: int) -> SourceLine:
        lines = self.embedded or self.recovered or self.current or ()
        number, is_edited = recorded, False
        if self.state == "misfiled" or self.recovered[recorded - 1 : recorded] == (IN_DOUBT,):
            lines = ()
        elif self.line_map and self.current:
            number, is_edited = self.line_map.translate(recorded)
            lines = lines if is_edited else self.current
        elif self.anchor and recorded in self.anchor.lines:
            number += self.anchor.shift
        elif self.state == "mismatched":
            lines = ()  # whatever has that number now may be another line
        return SourceLine(number, lines, recorded if is_edited else number, is_edited)


class SourceFiles:
    """One call's view of the files. It reads the checkout afresh, so it is never stale."""

    def __init__(
        self,
        code: KernelCode,
        kernel: str,
        checkout: Checkout | None,
        cache: SourceCache,
        *,
        seeks_missing: bool = True,
    ) -> None:
        self._seeks_missing = seeks_missing
        self._kernel = kernel
        self._code = code
        self._checkout = checkout
        self._mapper, self._searches = cache.line_map, cache.searches
        self._found: dict[str, SourceFile] = {}

    def __getitem__(self, recorded: str) -> SourceFile:
        if recorded not in self._found:
            file = self._find(recorded)
            self._found[recorded] = self._with_past(file) if self._is_lost(file) else file
        return self._found[recorded]

    def with_revision(self, recorded: str) -> SourceFile:
        """Also searches for an edited file, whose lines the report's own copy already gives."""
        file = self[recorded]
        if file.state == "differs" and not file.past:
            return replace(file, past=self._search(file))
        return file

    def _is_lost(self, file: SourceFile) -> bool:
        """Whether it has changed or gone, so that only the history can place its lines."""
        if file.state == "not_found":
            # A library's header, or a file that lives outside the root, was never in the checkout.
            is_users = owner_of(file.recorded) is Owner.USER and language_of(file.recorded)
            return self._seeks_missing and bool(is_users) and not self._is_elsewhere(file.recorded)
        return file.state == "mismatched" or (
            file.state == "ambiguous" and not file.embedded and not file.has_compiled_size
        )

    def _is_elsewhere(self, recorded: str) -> bool:
        path = Path(os.sep, *path_parts(recorded))
        is_inside = self._checkout and path.is_relative_to(self._checkout.root)
        return not is_inside and os.path.exists(path)  # noqa: PTH110 (this one never raises)

    @cached_property
    def _history(self) -> History | None:
        return History(self._checkout, self._searches) if self._checkout else None

    def _search(self, file: SourceFile) -> Past | None:
        copy = self._code.sources.get(file.recorded, "")
        size = len(copy.encode(errors="replace")) or self._code.source_sizes.get(file.recorded)
        if not (self._checkout and self._history and size):
            return None

        def fits(content: bytes) -> bool:
            if file.embedded:
                return decode(content) == file.embedded
            return size in possible_sizes(content) and self._has_code_where_recorded(file, content)

        names = [file.name] if file.current else file.candidates
        near = self._checkout.root / names[0] if names else None
        return self._history.search(file.recorded, near, size, fits)

    def _has_code_where_recorded(self, file: SourceFile, content: bytes) -> bool:
        """Sizes can agree by chance, but no instruction comes from a blank line or a comment."""
        lines = decode(content)
        if language_of(file.recorded) == "cuda":
            lines = tuple(without_comments("\n".join(lines)).split("\n"))
        frames = {frame for i in self._code.instructions for frame in i.frames}
        numbers = {frame.line for frame in frames if frame.file == file.recorded and frame.line}
        return all(number <= len(lines) and lines[number - 1].strip() for number in numbers)

    def _with_past(self, file: SourceFile) -> SourceFile:
        past = self._search(file)
        if not (self._checkout and past and past.revisions):
            return replace(file, past=past)
        name, current = file.name, file.current
        if past.today and (content := self._checkout.read(past.today)):
            name, current = self._checkout.relative(past.today), decode(content)
        line_map = self._mapper(past.text, current) if current else None
        if not line_map or line_map.similarity < _LEAST_SIMILARITY:
            if file.state == "ambiguous" and not past.today:
                return replace(file, past=past)
            name = past.revisions[0].file
            return SourceFile(file.recorded, name, "not_found", file.embedded, past=past)
        state: FileState = "same" if line_map.is_identity else "differs"
        if not file.embedded:
            state = "unverified" if line_map.is_identity else "mismatched"
        return SourceFile(file.recorded, name, state, file.embedded, current, line_map, past=past)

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
        right_size = [path for path, data in contents.items() if size in possible_sizes(data)]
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
            return SourceFile(
                recorded,
                short,
                state,
                embedded,
                candidates=names,
                has_compiled_size=bool(right_size),
            )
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
