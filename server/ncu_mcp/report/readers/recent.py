"""A small cache that threads can share."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")

_ALWAYS_KEPT = 2  # a comparison needs both of its sides


class Recent(Generic[K, V]):
    """Keeps the most recently used values, up to a total weight."""

    def __init__(self, budget: int, weigh: Callable[[V], int] = lambda value: 1) -> None:
        self._budget = budget
        self._weigh = weigh
        self._entries: OrderedDict[K, tuple[V, int]] = OrderedDict()
        self._weight = 0
        self._lock = threading.Lock()

    def find(self, key: K) -> V | None:
        with self._lock:
            if key not in self._entries:
                return None
            self._entries.move_to_end(key)
            return self._entries[key][0]

    def get(self, key: K, make: Callable[[], V]) -> V:
        """`make` runs unlocked, so that a slow file holds up no other."""
        if (found := self.find(key)) is not None:
            return found
        value = make()
        weight = self._weigh(value)
        with self._lock:
            if key not in self._entries:
                self._entries[key] = value, weight
                self._weight += weight
            while self._weight > self._budget and len(self._entries) > _ALWAYS_KEPT:
                self._weight -= self._entries.popitem(last=False)[1][1]
        return value

    def clear(self) -> None:
        with self._lock:
            self._entries.clear()
            self._weight = 0
