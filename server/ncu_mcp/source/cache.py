"""What a session remembers between calls. Never a checkout file's text."""

from functools import lru_cache
from pathlib import Path

from ncu_mcp.report.readers.recent import Recent
from ncu_mcp.source.checkout import Checkout, Listing
from ncu_mcp.source.git import Searches
from ncu_mcp.source.line_map import LineMap
from ncu_mcp.source.ranking import CodeProfile

_KEPT, _KEPT_LAUNCHES = 16, 4


class SourceCache:
    def __init__(self) -> None:
        self.line_map = lru_cache(_KEPT)(LineMap)  # keyed by both texts
        self._listings: dict[str, Listing] = {}
        self.searches: Searches = Recent(_KEPT)
        self.profile = lru_cache(_KEPT_LAUNCHES)(CodeProfile)

    def checkout(self, root: Path) -> Checkout:
        return Checkout(root, self._listings)

    def close(self) -> None:
        self.profile.cache_clear()
        self._listings.clear()
        self.searches.clear()
