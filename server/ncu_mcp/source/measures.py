"""What to rank lines by, for each finding."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from types import MappingProxyType

from ncu_mcp.account import counters
from ncu_mcp.account.counters import Counter
from ncu_mcp.account.sass import Kind, Operation
from ncu_mcp.errors import NcuMcpError, nearest
from ncu_mcp.model import Instruction
from ncu_mcp.quoting import code


@dataclass(frozen=True, slots=True)
class Counted:
    """A counter, less what it would ideally be, over the instructions that `accepts` picks."""

    label: str
    counter: Counter
    accepts: Callable[[Operation], bool] | None = None
    ideal: Counter | None = None

    def formula(self, collected: Collection[str]) -> str | None:
        """In `ncu`'s names. None if the report lacks a counter."""
        names = [c.name_in(collected) for c in (self.counter, self.ideal) if c]
        return " - ".join(filter(None, names)) if all(names) else None

    def of(self, instruction: Instruction, operation: Operation) -> float:
        if self.accepts and not self.accepts(operation):
            return 0
        ideal = self.ideal.of(instruction) if self.ideal else 0
        return max(self.counter.of(instruction) - ideal, 0)


@dataclass(frozen=True, slots=True)
class Blamed:
    """Stall samples, moved to their causes. With no `reason`, all of them."""

    label: str
    reason: str | None = None

    def formula(self, collected: Collection[str]) -> str | None:
        prefix = counters.STALL_PREFIX + (self.reason or "")
        is_collected = any(name.startswith(prefix) for name in collected)
        return (prefix if self.reason else prefix + "*") if is_collected else None


Measure = Counted | Blamed


def _of_kind(*kinds: Kind) -> Callable[[Operation], bool]:
    return lambda operation: operation.kind in kinds


def _is_narrow_access(operation: Operation) -> bool:
    return operation.kind in ("load", "store") and operation.is_narrow


def _is_slow_math(operation: Operation) -> bool:
    return operation.kind == "special function" or operation.opcode == "MUFU"


def _executed(label: str, accepts: Callable[[Operation], bool]) -> Counted:
    return Counted(label, counters.EXECUTED, accepts)


TIME = Blamed("blamed samples")
INSTRUCTIONS = Counted("executed instructions", counters.EXECUTED)

# The first measure that the report has, and that is not zero throughout, is used.
BY_FINDING: MappingProxyType[str, tuple[Measure, ...]] = MappingProxyType(
    {
        "uncoalesced-global": (
            Counted("excess sectors", counters.EXCESS_SECTORS),
            Counted("excess sectors", counters.SECTORS, ideal=counters.IDEAL_SECTORS),
        ),
        "shared-bank-conflicts": (
            Counted("excess wavefronts", counters.EXCESS_WAVEFRONTS),
            Counted("excess wavefronts", counters.WAVEFRONTS, ideal=counters.IDEAL_WAVEFRONTS),
        ),
        "local-memory": (
            Counted("local sectors", counters.LOCAL_SECTORS),
            _executed("local loads and stores", _of_kind("local access")),
        ),
        "fp64-arithmetic": (_executed("FP64 instructions", _of_kind("FP64 instruction")),),
        "slow-math": (_executed("special-function instructions", _is_slow_math),),
        "divergence": (Counted("divergent branches", counters.DIVERGENT),),
        "atomic-contention": (
            Counted("atomic operations", counters.THREADS, _of_kind("atomic", "shared atomic")),
        ),
        "load-latency": (Blamed("samples waiting for memory", "long_scoreboard"),),
        "barrier-stall": (Blamed("samples waiting at barriers", "barrier"),),
        "low-reuse": (_executed("global and shared loads", _of_kind("load", "shared load")),),
        "tensor-cores-unused": (
            _executed("floating-point instructions", lambda operation: operation.is_float_math),
        ),
        "cache-thrashing": (Counted("global load sectors", counters.SECTORS, _of_kind("load")),),
        "instruction-cache": (Blamed("samples waiting for instructions", "no_instructions"),),
        "narrow-loads": (_executed("global accesses of under 4 bytes", _is_narrow_access),),
    }
)

# These have no line of their own.
PROPERTY_OF = MappingProxyType(
    {
        "small-grid": "launch",
        "tail-wave": "launch",
        "low-occupancy": "launch",
        "load-imbalance": "launch",
        "debug-build": "build",
    }
)


def check_finding(finding: str, rule_ids: Collection[str]) -> None:
    known = list(dict.fromkeys((*rule_ids, *PROPERTY_OF)))
    if finding not in known:
        containing = (name for name in known if len(finding) > 2 and finding.casefold() in name)
        guess = next(containing, None) or nearest(finding[:80], known)
        raise NcuMcpError(
            f"There is no finding {code(finding, 80)}.",
            f"Did you mean {code(guess, 300)}?" if guess else f"The ids are: {', '.join(known)}.",
        )
