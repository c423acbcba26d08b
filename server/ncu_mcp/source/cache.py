"""What a session remembers between calls. Never a checkout file's text."""

from functools import lru_cache
from pathlib import Path
from threading import Lock

from ncu_mcp.model import KernelCode
from ncu_mcp.source.checkout import Checkout, Listing
from ncu_mcp.source.line_map import LineMap
from ncu_mcp.source.ranking import CodeProfile

_KEPT = 16


class SourceCache:
    def __init__(self) -> None:
        self.line_map = lru_cache(_KEPT)(LineMap)  # keyed by both texts
        self._listings: dict[str, Listing] = {}
        self._profiles: dict[int, CodeProfile] = {}
        self._lock = Lock()

    def checkout(self, root: Path) -> Checkout:
        return Checkout(root, self._listings)

    def profile(self, code: KernelCode) -> CodeProfile:
        """A reader gives the same object until its file changes, and a profile keeps it alive."""
        with self._lock:
            profile = self._profiles.pop(id(code), None) or CodeProfile(code)
            self._profiles[id(code)] = profile
            if len(self._profiles) > _KEPT:
                del self._profiles[next(iter(self._profiles))]
            return profile

    def close(self) -> None:
        self._profiles.clear()
        self._listings.clear()
