"""Which products are added to one another, and how many make up one sum."""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from functools import cache
from itertools import filterfalse
from typing import TypeVar

from ncu_mcp.account.entry import Entry
from ncu_mcp.account.ledger import Ledger
from ncu_mcp.account.structure.factors import ADDS, FUSED, MULTIPLIES, passes_on
from ncu_mcp.report import metrics as m
from ncu_mcp.sass.operation import MEMORY, Kind

_PAIRS = ("FFMA2", "FMUL2", "HFMA2", "HMUL2")
_REGISTER = re.compile(r"U?R\d+")
# A dot product in space, a complex product and an interpolation are shorter.
_SHORTEST = 4.5
_BETWEEN_THREADS = ("atomic", "shared atomic", "shared store")

Node = TypeVar("Node", bound=Hashable)


def count_terms(entries: Iterable[Entry]) -> float:
    return sum(entry.threads * _terms_in(entry) for entry in entries)


def _terms_in(entry: Entry) -> int:
    operation = entry.operation
    if operation.opcode == "IDP":
        return 2 if "2A" in operation.modifiers else 4
    return 2 if operation.opcode in _PAIRS else 1


def find_sums(ledger: Ledger, terms: list[Entry]) -> dict[Entry, float]:
    """The terms of long sums, each with its sum's length. That is 1 if it is updated in place."""
    is_term = set(terms)
    added = cache(lambda entry: _added(ledger, entry, is_term=entry in is_term))
    into: dict[Entry, list[Entry]] = {}  # the sums that each is carried into
    leaving: dict[Entry, list[Entry]] = {}  # its other users
    waiting = set(terms)
    while waiting:
        entry = waiting.pop()
        sums, others = into.setdefault(entry, []), leaving.setdefault(entry, [])
        for user in ledger.direct_users(entry):
            (sums if entry in added(user) else others).append(user)
        waiting.update(filterfalse(into.__contains__, sums))
    lengths = {}
    for group in connected(into):
        its = [entry for entry in group if entry in is_term]
        ends = {end for entry in group for end in leaving[entry]}
        kept = {kind for entry in its for kind in _kept_in(ledger, entry)}
        # A loop may store its running sum after each term, in case that is an input too.
        is_running = all(end.kind == "store" for end in ends) and any(
            (user.position or 0) <= (later.position or 0) for later in group for user in into[later]
        )
        length = math.inf if is_running or "local access" in kept else _length(its, group, ends)
        if length >= _SHORTEST or kept:
            lengths.update(dict.fromkeys(its, 1 if kept - {"local access"} else length))
    return {term: lengths[term] for term in terms if term in lengths}


def _length(terms: list[Entry], steps: list[Entry], ends: set[Entry]) -> float:
    stores = [end.runs for end in ends if end.kind in MEMORY]
    sums = max((end.runs for end in ends if end.kind not in MEMORY), default=min(stores, default=0))
    is_spread = any(step.kind == "warp exchange" for step in steps) or any(
        end.kind in _BETWEEN_THREADS for end in ends
    )
    in_a_lane = sum(term.runs * _terms_in(term) for term in terms) / sums if sums else 0
    return in_a_lane * (m.WARP_SIZE if is_spread else 1)


def _added(ledger: Ledger, entry: Entry, *, is_term: bool) -> set[Entry]:
    """What it carries into a sum. A running sum may be scaled, rounded, or moved between lanes."""
    operation = entry.operation
    carries = passes_on(entry) or operation.opcode in (*ADDS, *MULTIPLIES, *FUSED)
    if not carries or entry.role == "expansion":
        return set()
    inputs = operation.operands[operation.results + 2 * is_term :]
    return set(ledger.setting(entry, _REGISTER.findall(" ".join(inputs))))


def _kept_in(ledger: Ledger, term: Entry) -> set[Kind]:
    """The loads of a running sum that a loop keeps in memory."""
    if not (term.loop and any(user.kind in MEMORY for user in ledger.direct_users(term))):
        return set()
    addends = _added(ledger, term, is_term=True)
    return {e.kind for e in addends if e.kind in MEMORY and e.loop == term.loop}


def connected(links: Mapping[Node, Collection[Node]]) -> Iterator[list[Node]]:
    """The groups of nodes that are joined, directly or through others, and in either direction."""
    neighbours: dict[Node, list[Node]] = defaultdict(list)
    for node, others in links.items():
        neighbours[node] += others
        for other in others:
            neighbours[other].append(node)
    seen: set[Node] = set()
    for start in filterfalse(seen.__contains__, neighbours):
        group = [start]
        seen.add(start)
        for node in group:
            for other in filterfalse(seen.__contains__, neighbours[node]):
                seen.add(other)
                group.append(other)
        yield group
