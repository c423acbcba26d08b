"""Keep the latest launches' accounts and assessments, so that a second question is quick."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from functools import lru_cache

from ncu_mcp.diagnose.assessment import assess
from ncu_mcp.diagnose.caveats import has_peers
from ncu_mcp.diagnose.profile import Profile
from ncu_mcp.report.readers.recent import Recent
from ncu_mcp.report.store import OpenReport
from ncu_mcp.results.diagnosis import Finding, Limiter
from ncu_mcp.session import Session

_BUDGET_BYTES = 64 * 2**20
_BYTES_PER_LAUNCH, _BYTES_PER_INSTRUCTION = 4 * 2**20, 8_000
_ASSESSMENTS_KEPT = 12
_GLANCES_KEPT = 500

Glance = tuple[Limiter, list[Finding]]  # with only the first finding, if there is one


class Profiles:
    def __init__(self) -> None:
        self.recent: Recent[tuple[str, int], Profile] = Recent(_BUDGET_BYTES, _weigh)
        # For overviews, whose profiles would not all fit.
        self.glances: Recent[tuple[str, int, bool], Glance] = Recent(_GLANCES_KEPT)
        self.assess = lru_cache(_ASSESSMENTS_KEPT)(assess)

    def close(self) -> None:
        self.recent.clear()
        self.glances.clear()
        self.assess.cache_clear()


def load_profile(session: Session, opened: OpenReport, index: int) -> Profile:
    """A report's id changes with its file, so nothing stale is served."""

    def load() -> Profile:
        reader = opened.reader
        # The code comes first, so that its disassembly overlaps the worker's start.
        code, launch = reader.code(index), reader.launch(index)
        return Profile(
            launch, code, has_peers(reader.report, launch), reader.report.settings.program
        )

    return session.service(Profiles).recent.get((opened.id, index), load)


def loading_ahead(
    session: Session, opened: OpenReport, indexes: Iterable[int]
) -> AbstractContextManager[None]:
    """For a block that loads these profiles one after another."""
    recent = session.service(Profiles).recent
    return opened.reading_ahead(
        [i for i in dict.fromkeys(indexes) if not recent.find((opened.id, i))]
    )


def _weigh(profile: Profile) -> int:
    instructions = len(profile.code.instructions) if profile.code else 0
    return _BYTES_PER_LAUNCH + _BYTES_PER_INSTRUCTION * instructions
