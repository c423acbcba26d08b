"""Keep the latest launches' accounts and assessments, so that a second question is quick."""

from functools import lru_cache

from ncu_mcp.diagnose.assessment import assess
from ncu_mcp.diagnose.caveats import has_peers
from ncu_mcp.diagnose.profile import Profile
from ncu_mcp.report.readers.recent import Recent
from ncu_mcp.report.store import OpenReport
from ncu_mcp.session import Session

_BUDGET_BYTES = 64 * 2**20
_BYTES_PER_LAUNCH, _BYTES_PER_INSTRUCTION = 4 * 2**20, 8_000
_ASSESSMENTS_KEPT = 12


class Profiles:
    def __init__(self) -> None:
        self.recent: Recent[tuple[str, int], Profile] = Recent(_BUDGET_BYTES, _weigh)
        self.assess = lru_cache(_ASSESSMENTS_KEPT)(assess)

    def close(self) -> None:
        self.recent.clear()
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


def _weigh(profile: Profile) -> int:
    instructions = len(profile.code.instructions) if profile.code else 0
    return _BYTES_PER_LAUNCH + _BYTES_PER_INSTRUCTION * instructions
