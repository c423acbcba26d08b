"""Which products are added to one another, and how many make up one sum."""

import math
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from functools import cache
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
    links: set[tuple[Entry, Entry]] = set()
    waiting, seen = list(terms), set(terms)
    while waiting:
        entry = waiting.pop()
        for user in ledger.direct_users(entry):
            if entry in added(user):
                links.add((entry, user))
                waiting += {user} - seen
                seen.add(user)
    carried = {later for later, user in links if (user.position or 0) <= (later.position or 0)}
    lengths = {}
    for group in connected([*links, *((term, term) for term in terms)]):
        its = [entry for entry in group if entry in is_term]
        ends = [u for e in group for u in ledger.direct_users(e) if (e, u) not in links]
        kept = {kind for entry in its for kind in _kept_in(ledger, entry)}
        # A loop may store its running sum after each term, in case that is an input too.
        is_running = not carried.isdisjoint(group) and all(end.kind == "store" for end in ends)
        length = math.inf if is_running or "local access" in kept else _length(its, group, ends)
        if length >= _SHORTEST or kept:
            lengths.update(dict.fromkeys(its, 1 if kept - {"local access"} else length))
    return {term: lengths[term] for term in terms if term in lengths}


def _length(terms: list[Entry], steps: list[Entry], ends: list[Entry]) -> float:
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


def connected(links: Iterable[tuple[Node, Node]]) -> Iterator[list[Node]]:
    """Of the nodes that are joined, directly or through others."""
    neighbours: dict[Node, list[Node]] = defaultdict(list)
    for a, b in links:
        neighbours[a].append(b)
        neighbours[b].append(a)
    seen: set[Node] = set()
    for start in neighbours:
        if start in seen:
            continue
        group = [start]
        seen.add(start)
        for node in group:
            new = [other for other in dict.fromkeys(neighbours[node]) if other not in seen]
            seen.update(new)
            group += new
        yield group
