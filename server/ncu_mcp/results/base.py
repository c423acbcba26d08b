"""The parts that several answers share."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, JsonValue

from ncu_mcp.report.model import Reading

Confidence = Literal["high", "medium", "low"]


class Result(BaseModel):
    # Deferred, so that a command builds only the schemas it uses.
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    @property
    def fails_check(self) -> bool:
        """Whether the CLI should exit non-zero, so that a CI job can gate on this answer."""
        return False

    @property
    def png(self) -> bytes | None:
        """A picture to send beside the text."""
        return None


class Evidence(Result):
    """A metric under `ncu`'s own name, with its stored value in base units."""

    metric: str
    value: int | float
    unit: str

    @classmethod
    def of(cls, reading: Reading) -> Self:
        return cls(metric=reading.name, value=reading.value, unit=reading.unit)


class Derived(Result):
    """A figure that we computed."""

    name: str
    value: float
    unit: str
    formula: str


class Caveat(Result):
    id: str
    message: str
    evidence: list[Evidence] = []


class NextCapture(Result):
    """A capture to run next, as a bare `ncu` command and as `collect_profile` arguments."""

    reason: str
    argv: list[str]
    arguments: dict[str, JsonValue]


class LineRef(Result):
    """A source line to blame. `share` is the fraction of `measure` that it holds."""

    file: str
    line: int
    text: str | None
    share: float
    measure: str  # such as "excess sectors"
    note: str | None = None
