"""What a session remembers between calls. Never a checkout file's text."""

from collections.abc import Callable, Hashable
from functools import lru_cache
from threading import Lock

from ncu_mcp.model import KernelCode
from ncu_mcp.source.checkout import Checkout
from ncu_mcp.source.line_map import LineMap
from ncu_mcp.source.ranking import Profile

_KEPT = 16


class SourceCache:
    def __init__(self) -> None:
        self.checkout = lru_cache(_KEPT)(Checkout)
        self.line_map = lru_cache(_KEPT)(LineMap)  # keyed by both texts
        self._profiles: dict[Hashable, Profile] = {}
        self._lock = Lock()

    def profile(self, key: Hashable, read: Callable[[], KernelCode]) -> Profile:
        with self._lock:
            profile = self._profiles.pop(key, None) or Profile(read())
            self._profiles[key] = profile
            if len(self._profiles) > _KEPT:
                del self._profiles[next(iter(self._profiles))]
            return profile

    def close(self) -> None:
        self._profiles.clear()
