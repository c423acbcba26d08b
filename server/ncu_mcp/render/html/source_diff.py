"""The source lines that differ between two reports, going by the copies that they hold.

A checkout is never used: nothing shows that its text is what either kernel was built from.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from difflib import SequenceMatcher
from typing import Literal

from msgspec import Struct

from ncu_mcp.render.text import file_name
from ncu_mcp.report.model import KernelCode, possible_sizes
from ncu_mcp.safe_text.quoting import code

MOST_ROWS = 120

_CONTEXT_LINES = 2
# Matching takes quadratic time at worst.
_LONGEST_FILE = 10_000
_MOST_NOTES = 5


class KernelText(Struct, frozen=True):
    name: str
    home: str  # the file that holds the kernel
    span: range  # its lines there, counted from 0
    files: Mapping[str, list[str] | None]  # the user's own, if it has code from them
    stale: frozenset[str]  # those whose copy is not what was compiled


class DiffRow(Struct, frozen=True):
    kind: Literal["kept", "removed", "added"]
    before: int | None
    after: int | None
    text: str


class FileDiff(Struct, frozen=True):
    before: str
    after: str
    is_kernels_only: bool
    hunks: list[list[DiffRow]]


class SourceDiff(Struct, frozen=True):
    files: list[FileDiff]
    changes_left_out: int  # lines
    notes: list[str]  # on what was not compared, or was found equal


def kernel_text(name: str, built: KernelCode, is_own: Callable[[str], bool]) -> KernelText | None:
    """None if the report holds no copy of any of the kernel's files."""
    chains = [instruction.frames for instruction in built.instructions if instruction.frames]
    paths = filter(is_own, dict.fromkeys(frame.file for chain in chains for frame in chain))
    copies = {path: built.sources.get(path) for path in paths}
    if not any(copies.values()):
        return None
    # The first instruction is filed under the kernel's name, and its last line is its end.
    first = chains[0][-1]
    last = max(chain[-1].line for chain in chains if chain[-1].file == first.file)
    return KernelText(
        name,
        first.file,
        range(max(first.line - 1, 0), last),
        {path: copy.rstrip().split("\n") if copy else None for path, copy in copies.items()},
        frozenset(
            path
            for path, copy in copies.items()
            if copy and not _has_size(copy, built.source_sizes.get(path))
        ),
    )


def diff_sources(before: KernelText | None, after: KernelText | None) -> SourceDiff:
    if not (before and after):
        which = "The later" if before else "The earlier" if after else None
        problem = f"{which} report holds no" if which else "Neither report holds a"
        note = (
            f"{problem} copy of the kernel's source, so its lines can't be compared. Build with "
            "`-lineinfo`, capture with `--import-source yes`, and keep the `.ncu-rep`."
        )
        return SourceDiff([], 0, [note])
    files, notes, equal = [], [], []
    room, left_out = MOST_ROWS, 0
    for old, new in _pair_files(before, after):
        name = code(file_name(new or old or ""), 60)
        if not (old and new):
            notes.append(f"Only the {'earlier' if old else 'later'} kernel has code from {name}.")
        elif reason := _obstacle(before, old, "earlier") or _obstacle(after, new, "later"):
            notes.append(f"{name} was not compared, because {reason}.")
        elif (diff := _diff_file(before, old, after, new)).hunks:
            kept = []
            for hunk in diff.hunks:
                kept.append(hunk[:room])
                left_out += sum(row.kind != "kept" for row in hunk[room:])
                room -= len(kept[-1])
            if hunks := list(filter(None, kept)):
                files.append(FileDiff(diff.before, diff.after, diff.is_kernels_only, hunks))
        else:
            equal.append(f"the two kernels in {name}" if diff.is_kernels_only else name)
    if len(notes) > _MOST_NOTES:
        notes[_MOST_NOTES - 1 :] = [f"{len(notes) - _MOST_NOTES + 1} more files were not compared."]
    if equal:
        named = ", ".join(equal) if len(equal) <= _MOST_NOTES else f"{len(equal)} files"
        notes.append(f"No line differs in {named}.")
    if not files and equal:
        notes.append(
            "A change can also come from template arguments, compiler options, the launch, or a "
            "header that the reports don't hold."
        )
    return SourceDiff(files, left_out, notes)


def _has_size(copy: str, compiled: int | None) -> bool:
    """`ncu` copies a file at capture time, which can be after an edit that was never built."""
    return not compiled or compiled in possible_sizes(copy.encode(errors="replace"))


def _pair_files(before: KernelText, after: KernelText) -> Iterator[tuple[str | None, str | None]]:
    """By path, else by a name that only one file has, else as the files that hold the kernels."""
    old = [path for path in before.files if path not in after.files]
    new = [path for path in after.files if path not in before.files]
    partners = {path: path for path in after.files if path in before.files}
    for path in new:
        earlier, later = (
            [other for other in side if file_name(other) == file_name(path)] for side in (old, new)
        )
        if len(earlier) == len(later) == 1:
            partners[path] = earlier[0]
    if after.home not in partners and before.home in set(old) - set(partners.values()):
        partners[after.home] = before.home
    yield from ((partners.get(path), path) for path in after.files)
    yield from ((path, None) for path in old if path not in partners.values())


def _obstacle(text: KernelText, path: str, side: str) -> str | None:
    if (lines := text.files[path]) is None:
        return f"the {side} report has no copy of it"
    if path in text.stale:
        return f"the {side} report's copy doesn't have the size of the file that was compiled"
    return f"it has over {_LONGEST_FILE:,} lines" if len(lines) > _LONGEST_FILE else None


def _diff_file(before: KernelText, old_path: str, after: KernelText, new_path: str) -> FileDiff:
    old, new = before.files[old_path] or [], after.files[new_path] or []
    # Where one file holds both kernels, the change is the step from one to the other.
    is_kernels_only = (old_path, new_path) == (before.home, after.home) and (
        before.span != after.span
        if old == new
        else before.name != after.name and (_mentions(new, before) or _mentions(old, after))
    )
    spans = (before.span, after.span) if is_kernels_only else (range(len(old)), range(len(new)))
    numbered = (
        [(n + 1, line) for n, line in enumerate(lines) if n in span and line.strip()]
        for lines, span in zip((old, new), spans, strict=True)
    )
    hunks = list(_hunks(*numbered))
    return FileDiff(file_name(old_path), file_name(new_path), is_kernels_only, hunks)


def _mentions(lines: list[str], kernel: KernelText) -> bool:
    return kernel.name.rpartition("::")[2] in re.findall(r"\w+", "\n".join(lines))


def _hunks(old: list[tuple[int, str]], new: list[tuple[int, str]]) -> Iterator[list[DiffRow]]:
    """A line that was only indented again is not a change."""
    first, second = ([line.strip() for _, line in side] for side in (old, new))
    for group in SequenceMatcher(None, first, second).get_grouped_opcodes(_CONTEXT_LINES):
        rows = []
        for tag, start, end, new_start, new_end in group:
            earlier, later = old[start:end], new[new_start:new_end]
            if tag == "equal":
                pairs = zip(earlier, later, strict=True)
                rows += [DiffRow("kept", was, now, line) for (was, _), (now, line) in pairs]
            else:
                rows += [DiffRow("removed", number, None, line) for number, line in earlier]
                rows += [DiffRow("added", None, number, line) for number, line in later]
        yield rows
