"""The NVTX ranges that were open when each launch was made, which is before it ran."""

import re
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from ncu_mcp.report.model import NvtxRange
from ncu_mcp.report.readers.trace.database import Database
from ncu_mcp.report.trace import OPERATORS, Records, is_operator

CALLS = "CUPTI_ACTIVITY_KIND_RUNTIME"
ID_BITS = 24  # of a thread and of a process, within a global id
_EVENTS = "NVTX_EVENTS"
_PUSH_POP, _START_END, _DOMAIN = 59, 60, 75
_OPERATOR_DETAILS = re.compile(r", (?:seq|op_id) = \d.*", re.DOTALL)
_DEEPEST = 32  # ranges that are never closed would make every set longer than the last
_NEVER = np.iinfo(np.int64).max
Ids = NDArray[np.int64]


class _Sets:
    def __init__(self) -> None:
        self.ids: dict[tuple[NvtxRange, ...], int] = {(): 0}

    def id_of(self, ranges: tuple[NvtxRange, ...]) -> int:
        return self.ids.setdefault(ranges, len(self.ids))


def find_ranges(
    database: Database, processes: Ids, correlations: Ids
) -> tuple[Ids, tuple[tuple[NvtxRange, ...], ...]]:
    """For each launch, the number of its set of ranges; and the sets."""
    found, sets = np.zeros(len(processes), np.int64), _Sets()
    if not database.count(_EVENTS):
        return found, ((),)
    threads, times = _calls(database, processes, correlations)
    events, ranges = _events(database)
    from_main = np.zeros_like(found)
    for thread in np.unique(events["thread"]).tolist():
        own = threads == thread
        # PyTorch's backward pass runs on a thread of its own, within the main thread's ranges.
        is_main = (thread ^ thread >> ID_BITS) % 2**ID_BITS == 0
        others = (threads >> ID_BITS == thread >> ID_BITS) & ~own & is_main
        for chosen, target in ((own, found), (others, from_main)):
            if chosen.any():
                its = events[events["thread"] == thread]
                target[chosen] = _open_at(its, ranges, times[chosen], sets)
    listed, joined = list(sets.ids), _Sets()
    pairs, inverse = np.unique(from_main * len(listed) + found, return_inverse=True)
    ids = [
        joined.id_of((*(r for r in listed[outer] if not is_operator(r)), *listed[inner]))
        for outer, inner in (divmod(pair, len(listed)) for pair in pairs.tolist())
    ]
    return np.array(ids)[inverse], tuple(joined.ids)


def _calls(database: Database, processes: Ids, correlations: Ids) -> tuple[Ids, Ids]:
    """The thread and the time of the call behind each launch; thread -1 if it wasn't recorded."""
    calls = database.numbers(CALLS, {"globalTid": "i8", "correlationId": "i8", "start": "i8"})
    if not len(calls):
        return np.full(len(processes), -1), np.zeros(len(processes), np.int64)
    # Each process counts its own correlation ids.
    keys = _key(calls["globalTid"], calls["correlationId"])
    order, wanted = np.argsort(keys), _key(processes, correlations)
    at = order[np.searchsorted(keys, wanted, sorter=order).clip(max=len(keys) - 1)]
    return np.where(keys[at] == wanted, calls["globalTid"][at], -1), calls["start"][at]


def _key(global_ids: Ids, correlations: Ids) -> Ids:
    return np.asarray((global_ids >> ID_BITS) % 2**ID_BITS * 2**32 + correlations % 2**32)


def _events(database: Database) -> tuple[Records, list[NvtxRange]]:
    text_ids = {its for (its,) in database.values(_EVENTS, ["textId"]) if its is not None}
    strings = database.strings(text_ids)
    columns = ("start", "end", "globalTid", "eventType", "domainId", "text", "textId")
    domains = {
        (thread >> ID_BITS, domain): text or strings.get(text_id, "")
        for _, _, thread, _, domain, text, text_id in database.values(
            _EVENTS, columns, f"WHERE eventType = {_DOMAIN}"
        )
    }
    known: dict[tuple[str, int, str], int] = {}

    def rows() -> Iterator[tuple[int, int, int, int]]:
        wanted = f"WHERE eventType IN ({_PUSH_POP}, {_START_END}) AND globalTid IS NOT NULL"
        for start, end, thread, kind, domain, text, text_id in database.values(
            _EVENTS, columns, wanted
        ):
            name, has_details = _OPERATOR_DETAILS.subn("", str(text or strings.get(text_id, "")))
            within = OPERATORS if has_details else domains.get((thread >> ID_BITS, domain), "")
            if name:
                number = known.setdefault((name, kind, within), len(known))
                yield start, _NEVER if end is None else end, thread, number

    fields = [("start", "i8"), ("end", "i8"), ("thread", "i8"), ("range", "i4")]
    events = np.fromiter(rows(), dtype=fields)
    return events, [
        NvtxRange(name, "push_pop" if kind == _PUSH_POP else "start_end", domain)
        for name, kind, domain in known
    ]


def _open_at(events: Records, ranges: list[NvtxRange], times: Ids, sets: _Sets) -> Ids:
    """One thread's set of ranges at each of `times`."""
    ordered = np.sort(times)
    first, last = (np.searchsorted(ordered, events[edge]) for edge in ("start", "end"))
    events = events[first < last]  # the others hold no launch
    events = events[np.lexsort((-events["end"], events["start"]))]
    edges = np.concatenate((events["start"], events["end"]))
    order, numbers = np.argsort(edges, kind="stable"), events["range"].tolist()
    active: dict[int, int] = {}
    known: dict[tuple[int, ...], int] = {}
    states = [0]
    for edge in order.tolist():
        if edge >= len(events):
            active.pop(edge - len(events), None)
        elif len(active) < _DEEPEST:
            active[edge] = numbers[edge]
        state = tuple(active.values())
        if state not in known:
            known[state] = sets.id_of(tuple(ranges[number] for number in state))
        states.append(known[state])
    return np.array(states)[np.searchsorted(edges[order], times, side="right")]
