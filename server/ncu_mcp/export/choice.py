"""Choose a table's metrics by a pattern while the launches are still being read."""

from collections.abc import Iterable

from ncu_mcp.errors import NcuMcpError
from ncu_mcp.export.cells import measured
from ncu_mcp.report.model import Launch
from ncu_mcp.safe_text.patterns import matching
from ncu_mcp.safe_text.quoting import code


class MetricChoice:
    """The names that match a pattern, or all of them if there is none.

    A pattern is a regex only if no name matches it as a substring or a glob. So a later launch can
    bring a name that rules out earlier choices. `has_narrowed` then says to start over.
    """

    def __init__(self, pattern: str | None) -> None:
        self.names: set[str] = set()
        self.has_narrowed = False
        self._pattern = pattern or ""
        self._seen: set[str] = set()
        self._refusal: NcuMcpError | None = None

    def among(self, launches: Iterable[Launch]) -> set[str]:
        """The choice so far, with these launches' names taken into account."""
        if new := {m.name for launch in launches for m in measured(launch)} - self._seen:
            self._seen |= new
            try:
                names, self._refusal = set(matching(self._pattern, self._seen)), None
            except NcuMcpError as error:  # an invalid regex can still be part of a later name
                names, self._refusal = set(), error
            self.has_narrowed |= not self.names <= names
            self.names = names
        return self.names

    def check(self) -> None:
        """Call after the last launch, to refuse a pattern that is invalid or matches nothing."""
        if self._pattern and not self.names:
            raise self._refusal or NcuMcpError(
                f"No metric in this report matches {code(self._pattern, 80)}.",
                "query_metrics lists what it holds, and says why a metric is missing.",
            )
