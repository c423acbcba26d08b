"""The outline of CUDA C++, from tree-sitter. Macros are not expanded."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

import tree_sitter_cuda
from tree_sitter import Language, Node, Parser

from ncu_mcp.results.source import Excerpt, Outline
from ncu_mcp.source.structure.outline import (
    MOST_EXPRESSIONS,
    MOST_INDEX_LINES,
    Focus,
    Subject,
    one_line,
)

_LOOPS = ("for_statement", "for_range_loop", "while_statement", "do_statement")
_PARAMETERS = ("parameter_declaration", "optional_parameter_declaration")
_DECLARATIONS = ("declaration", "field_declaration", *_PARAMETERS)
_NAMES = ("identifier", "field_identifier")
_DOUBLE_LITERAL = re.compile(r"-?(?:\d*\.\d*(?:e[-+]?\d+)?|\d+e[-+]?\d+)", re.IGNORECASE)
_MOST_ALIASES = 4


class CudaFile:
    def __init__(self, text: str) -> None:
        self._tree = Parser(Language(tree_sitter_cuda.language())).parse(text.encode())

    def outline(self, line: int, focus: Focus) -> Outline:
        nodes = [n for n in _on_row(self._tree.root_node, line - 1) if n.type != "comment"]
        leaves = [node for node in nodes if not node.children]
        if not leaves:
            return Outline()
        around = list(_ancestors(leaves[0]))
        function = next((node for node in around if node.type == "function_definition"), None)
        name = function and _declared(function.child_by_field_name("declarator"))
        loops = tuple(_loop_head(node) for node in reversed(around) if node.type in _LOOPS)
        # A statement can span lines, and the compiler may give it any one of them.
        whole = next((n for n in around if n.type in ("expression_statement", "declaration")), None)
        statement = _excerpt(whole) if whole and whole.start_point[0] < line - 1 else None
        outline = Outline(_excerpt(name) if name else None, loops, statement)
        if focus.subject is None:
            return outline
        nodes += _descendants(whole) if whole else ()
        if focus.subject == "double":
            return _with_double(outline, nodes)
        found = _with_access(outline, nodes, focus)
        if found != outline or focus.is_store:
            return found
        # The compiler files the load of a plain copy under the line that stores the value.
        copied = (n for n in nodes if n.type == "identifier" and _is_copied(n))
        loads = [load for name in copied if (load := _definition(name, or_assignment=True))]
        found = _with_access(outline, [n for load in loads for n in _descendants(load)], focus)
        return replace(found, statement=_excerpt(loads[0])) if found.expressions else outline


def _with_access(outline: Outline, nodes: list[Node], focus: Focus) -> Outline:
    options = []
    for node in nodes:
        if not focus.is_store and _assignment_to(node) == "=":
            continue
        array = _accessed(node)
        origin = _origin(array or node) if array or node.type == "identifier" else None
        memory = _memory(origin) if origin else None
        # What a pointer parameter points to is up to the caller.
        is_open = bool(array) and focus.subject != "local" and memory in (None, "global")
        if memory == focus.subject or is_open:
            fit = (
                memory == focus.subject,
                bool(array),
                bool(_assignment_to(node)) == focus.is_store,
            )
            options.append((fit, node, origin))
    if not options:
        return outline
    best = max(fit for fit, _, _ in options)
    is_right_memory, is_access, _ = best
    chosen = {one_line(_text(node)): (node, origin) for fit, node, origin in options if fit == best}
    # Of several bare pointers, as in a copy, nothing tells which is the one.
    if not is_access and len(chosen) > 1 and focus.subject == "global":
        return outline
    shown = list(chosen.values())[:MOST_EXPRESSIONS]
    return replace(
        outline,
        expressions=tuple(chosen)[:MOST_EXPRESSIONS] if is_access else (),
        index=_index_lines([node for node, _ in shown]) if is_access else (),
        declarations=_distinct(origin for _, origin in shown) if is_right_memory else (),
    )


def _with_double(outline: Outline, nodes: list[Node]) -> Outline:
    # A literal under a cast already has the type that its author meant.
    literals = dict.fromkeys(
        _text(node)
        for node in nodes
        if node.type == "number_literal" and node.parent and node.parent.type != "cast_expression"
    )
    declarations = (_definition(node) for node in nodes if node.type == "identifier")
    return replace(
        outline,
        expressions=tuple(filter(_DOUBLE_LITERAL.fullmatch, literals))[:MOST_EXPRESSIONS],
        declarations=_distinct(d for d in declarations if d and _may_be_double(d)),
    )


def _distinct(declarations: Iterable[Node | None]) -> tuple[Excerpt, ...]:
    return tuple(dict.fromkeys(_excerpt(node) for node in declarations if node))[:MOST_EXPRESSIONS]


def _may_be_double(declaration: Node) -> bool:
    kind = _text(declaration.child_by_field_name("type"))
    templates = (node for node in _ancestors(declaration) if node.type == "template_declaration")
    parameters = " ".join(_text(node.child_by_field_name("parameters")) for node in templates)
    return "double" in kind or kind in re.findall(r"(?:typename|class)\s+(\w+)", parameters)


def _accessed(node: Node) -> Node | None:
    """The array's name, if `node` is a whole access such as `a[i][j]` or `*(a + i)`."""
    parent = node.parent
    if node.type == "pointer_expression" and _text(node).startswith("*"):
        inside = list(_descendants(node))
        is_cast = any(other.type == "subscript_expression" for other in inside)
        return None if is_cast else next((n for n in inside if n.type == "identifier"), None)
    if node.type != "subscript_expression" or (parent and parent.type == node.type):
        return None
    inner: Node | None = node
    while inner and inner.type in ("subscript_expression", "field_expression"):
        inner = inner.child_by_field_name("argument")
    return inner if inner and inner.type == "identifier" else None


def _assignment_to(access: Node) -> str | None:
    """The operator, such as `+=`, if the access is assigned to."""
    for node in _ancestors(access):
        if node.type == "subscript_argument_list":
            return None
        if node.type == "gnu_asm_output_operand":
            return "="
        if node.type == "assignment_expression" and (left := node.child_by_field_name("left")):
            is_left = access.end_byte <= left.end_byte
            return _text(node.child_by_field_name("operator")) if is_left else None
    return None


def _is_copied(name: Node) -> bool:
    parent = name.parent
    return bool(parent and parent.type == "assignment_expression" and parent.children[-1] == name)


def _index_lines(accesses: list[Node]) -> tuple[Excerpt, ...]:
    """Follow the index's variables to their definitions, nearest first."""
    names = [
        node
        for access in accesses
        for node in _descendants(access)
        if node.type == "identifier" and node != _accessed(access)
    ]
    found: list[Node] = []
    for name in names:
        definition = _definition(name, or_assignment=True)
        if not definition or definition in found or definition.type in _PARAMETERS:
            continue
        is_counter = definition.parent and definition.parent.type in _LOOPS
        if not is_counter and not _text(definition).startswith(("constexpr", "static")):
            found.append(definition)
            names += (node for node in _descendants(definition) if node.type == "identifier")
        if len(found) == MOST_INDEX_LINES:
            break
    return tuple(map(_excerpt, sorted(found, key=lambda node: node.start_byte)))


def _origin(name: Node) -> Node | None:
    """The declaration of the storage behind a name, through pointers and references to it."""
    declaration = _definition(name)
    for _ in range(_MOST_ALIASES):
        if not declaration or declaration.type != "declaration" or _memory(declaration) != "global":
            break
        named = (_definition(n) for n in _descendants(declaration) if n.type == "identifier")
        target = next((d for d in named if d and d != declaration and _memory(d)), None)
        if target is None:
            break
        declaration = target
    return declaration


def _memory(declaration: Node) -> Subject | None:
    """Where it lives, going by its declaration: any pointer counts as global. None for a scalar."""
    head = _text(declaration).partition("=")[0]
    if "__shared__" in head:
        return "shared"
    if re.search(r"\w\s*\[", head):
        in_function = any(node.type == "compound_statement" for node in _ancestors(declaration))
        return "local" if in_function else "global"
    return "global" if re.search(r"[*&]", re.sub(r"<.*>", "", head)) else None


def _definition(name: Node, *, or_assignment: bool = False) -> Node | None:
    """The nearest earlier declaration of a name that is in scope."""
    for scope in _ancestors(name):
        candidates = scope.named_children
        if scope.type == "function_definition" and (
            head := scope.child_by_field_name("declarator")
        ):
            candidates = [node for node in _descendants(head) if node.type in _PARAMETERS]
        is_class = scope.type == "field_declaration_list"
        for node in reversed(candidates):
            if node.start_byte > name.start_byte and not is_class:
                continue
            if node.type in _DECLARATIONS:
                declared = map(_declared, node.children_by_field_name("declarator"))
                if any(found and found.text == name.text for found in declared):
                    return node
            elif or_assignment and node.end_byte <= name.start_byte and _assigns(node, name):
                return node
    return None


def _assigns(statement: Node, name: Node) -> bool:
    is_simple = statement.type == "expression_statement"
    return is_simple and bool(re.match(rf"{re.escape(_text(name))}\s*=[^=]", _text(statement)))


def _declared(declarator: Node | None) -> Node | None:
    """The name inside a declarator such as `*const a[4] = {}` or `Class::method(int)`."""
    while declarator and declarator.type not in (*_NAMES, "operator_name"):
        inner = declarator.child_by_field_name("declarator") or declarator.child_by_field_name(
            "name"
        )
        declarator = inner or next(reversed(declarator.named_children), None)
    return declarator


def _loop_head(loop: Node) -> Excerpt:
    body = loop.child_by_field_name("body")
    head = (loop.text or b"")[: body.start_byte - loop.start_byte if body else None]
    return Excerpt(loop.start_point[0] + 1, one_line(head.decode(errors="replace")))


def _on_row(root: Node, row: int) -> Iterator[Node]:
    """The nodes that start on a row, in source order."""
    stack = [root]
    while stack:
        node = stack.pop()
        if node.start_point[0] == row:
            yield node
        stack += (c for c in reversed(node.children) if c.start_point[0] <= row <= c.end_point[0])


def _descendants(root: Node) -> Iterator[Node]:
    stack = [root]
    while stack:
        yield (node := stack.pop())
        stack += reversed(node.named_children)


def _ancestors(node: Node) -> Iterator[Node]:
    while parent := node.parent:
        yield (node := parent)


def _text(node: Node | None) -> str:
    return (node.text or b"").decode(errors="replace") if node else ""


def _excerpt(node: Node) -> Excerpt:
    return Excerpt(node.start_point[0] + 1, one_line(_text(node)))
