"""The outline of a kernel in Triton, Numba or another Python dialect. It is parsed, never run."""

import ast
import warnings
from dataclasses import replace

from ncu_mcp.results.source import Excerpt, Outline
from ncu_mcp.source.structure.outline import MOST_EXPRESSIONS, MOST_INDEX_LINES, Focus, one_line


class PythonFile:
    def __init__(self, text: str) -> None:
        self._lines = text.split("\n")
        try:
            with warnings.catch_warnings(action="ignore"):
                self._nodes = list(ast.walk(ast.parse(text)))
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            self._nodes = []

    def outline(self, line: int, focus: Focus) -> Outline:
        around = [
            node
            for node in self._nodes
            if isinstance(node, ast.stmt) and node.lineno <= line <= (node.end_lineno or 0)
        ]
        functions = [node for node in around if isinstance(node, ast.FunctionDef)]
        if not functions:
            return Outline()
        function = functions[-1]
        loops = [n for n in around[around.index(function) :] if isinstance(n, ast.For | ast.While)]
        outline = Outline(Excerpt(function.lineno, function.name), tuple(map(self._head, loops)))
        accesses = [
            (is_store == focus.is_store, node.lineno == line, node)
            for node in ast.walk(around[-1])
            if isinstance(node, ast.expr) and node.lineno <= line <= (node.end_lineno or 0)
            if (is_store := _is_store(node)) is not None
        ]
        if focus.subject in (None, "double") or not accesses:
            return outline
        best = max(option[:2] for option in accesses)
        chosen = [node for *fit, node in accesses if tuple(fit) == best][:MOST_EXPRESSIONS]
        addresses = [node.args[0] if isinstance(node, ast.Call) else node for node in chosen]
        return replace(
            outline,
            expressions=tuple(one_line(ast.unparse(address)) for address in addresses),
            index=self._index_lines(function, addresses),
        )

    def _index_lines(
        self, function: ast.FunctionDef, addresses: list[ast.expr]
    ) -> tuple[Excerpt, ...]:
        assignments = [node for node in ast.walk(function) if isinstance(node, ast.Assign)]
        assignments.sort(key=lambda node: -node.lineno)
        found: list[ast.Assign] = []
        names = [name for address in addresses for name in _names(address)]
        for name in names:
            for assignment in assignments:
                targets = [t for t in assignment.targets if not isinstance(t, ast.Subscript)]
                assigned = {found.id for target in targets for found in _names(target)}
                if assignment.lineno < name.lineno and name.id in assigned:
                    if assignment not in found and len(found) < MOST_INDEX_LINES:
                        found.append(assignment)
                        names += _names(assignment.value)
                    break
        return tuple(map(self._head, sorted(found, key=lambda node: node.lineno)))

    def _head(self, statement: ast.stmt) -> Excerpt:
        return Excerpt(statement.lineno, one_line(self._lines[statement.lineno - 1]))


def _is_store(node: ast.expr) -> bool | None:
    """None if `node` is no access. Subscripts with a slice only reshape a Triton tensor."""
    if isinstance(node, ast.Subscript):
        is_view = any(isinstance(part, ast.Slice) for part in ast.walk(node.slice))
        return None if is_view else isinstance(node.ctx, ast.Store)
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.args:
        name = node.func.attr
        return True if name.startswith("atomic_") else {"load": False, "store": True}.get(name)
    return None


def _names(expression: ast.expr) -> list[ast.Name]:
    return [node for node in ast.walk(expression) if isinstance(node, ast.Name)]
