"""What every file format becomes. Frozen, and in base units (ns, byte, hz, %)."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Literal

from msgspec import Struct

if TYPE_CHECKING:  # it needs NumPy, which is slow to import
    from ncu_mcp.report.trace import Trace

Dim3 = tuple[int, int, int]
UNNAMED_KERNEL = "unnamed"  # a paste that lost its heading
INSTRUCTION_BYTES = 16  # from Volta on


class Metric(Struct, frozen=True):
    """One value under `ncu`'s own name. `value` is None where it is n/a or NaN."""

    name: str
    value: int | float | str | None
    unit: str = ""


class Instance(Struct, frozen=True):
    """One of the values behind a metric's total. `value` is None where it is n/a or NaN."""

    correlation_id: int | str | None  # what it belongs to: an address, an opcode, a timestamp, ...
    value: int | float | str | None


class Reading(Struct, frozen=True):
    """A metric that was measured and is a number."""

    name: str
    value: int | float
    unit: str


class Concept(Struct, frozen=True):
    """A quantity, its `ncu` names across chips and versions, and the section that collects it."""

    label: str
    section: str
    names: tuple[str, ...]


class NvtxRange(Struct, frozen=True):
    name: str
    kind: Literal["push_pop", "start_end"]
    domain: str = ""  # empty for the default domain


class LaunchInfo(Struct, frozen=True, kw_only=True):
    """What is known of every launch without reading its counters."""

    index: int
    kernel: str  # the bare function name, which `ncu -k` matches
    signature: str  # demangled, with templates and parameters where the file has them
    mangled: str | None = None
    gpu: str | None = None
    grid: Dim3 | None = None
    block: Dim3 | None = None
    duration_ns: float | None = None
    cycles: float | None = None  # to rank launches by, in an export that has no durations
    # Summaries fold many launches into one row; `duration_ns` is then their mean.
    invocations: int = 1
    duration_range_ns: tuple[float, float] | None = None
    nvtx: tuple[NvtxRange, ...] = ()  # outermost first
    rank: int | None = None
    is_graph: bool = False  # a whole CUDA graph in a trace, whose kernels weren't recorded


class NcuAdvice(Struct, frozen=True):
    """A speedup that one of `ncu`'s own rules predicted at capture time."""

    rule: str
    percent: float  # of the time saved if `whole_kernel`, else of one unit's efficiency
    whole_kernel: bool


class Launch(Struct, frozen=True):
    """One launch with its kernel-wide counters."""

    info: LaunchInfo
    metrics: Mapping[str, Metric]
    # Warp instructions by opcode. Matrix instructions keep their modifiers, if the file has them.
    opcodes: Mapping[str, int] = {}
    advice: tuple[NcuAdvice, ...] = ()

    def read(self, wanted: Concept | str) -> Reading | None:
        """Return the first of the names that holds a number. None means not measured."""
        for name in (wanted,) if isinstance(wanted, str) else wanted.names:
            metric = self.metrics.get(name)
            if metric and isinstance(metric.value, int | float) and math.isfinite(metric.value):
                return Reading(name, metric.value, metric.unit)
        return None

    def value(self, wanted: Concept | str) -> float | None:
        reading = self.read(wanted)
        return reading.value if reading else None


class Frame(Struct, frozen=True):
    """A source position, with the path as recorded at build time."""

    file: str
    line: int


class Instruction(Struct, frozen=True):
    pc: int
    counters: Mapping[str, float]  # per-instruction metrics by `ncu`'s names; zeros left out
    sass: str | None = None
    frames: tuple[Frame, ...] = ()  # the inlining chain, innermost first; empty with no line info
    # The scoreboards that it holds until it is done, and those it waits for. None: not known.
    holds: tuple[int, ...] = ()
    awaits: tuple[int, ...] | None = None


class KernelCode(Struct, frozen=True):
    """A launch's instructions from the kernel's start, and the source text in the report."""

    instructions: tuple[Instruction, ...] = ()
    collected: frozenset[str] = frozenset()  # the per-instruction metrics that were measured
    sources: Mapping[str, str] = {}
    chain_problem: str | None = None  # why `frames` holds the innermost line only
    source_sizes: Mapping[str, int] = {}  # in bytes, when compiled

    @property
    def has_lines(self) -> bool:
        return any(instruction.frames for instruction in self.instructions)


def possible_sizes(content: bytes) -> tuple[int, ...]:
    """A source file's size as it is, and with either line ending, since git converts them."""
    unix = len(content) - content.count(b"\r\n")
    return len(content), unix, unix + content.count(b"\n")


class Timeline(Struct, frozen=True):
    """One PM-sampled metric."""

    metric: str
    unit: str
    times_ns: tuple[int, ...]
    values: tuple[float, ...]


class CaptureSettings(Struct, frozen=True, kw_only=True):
    """How a report was captured. None means that the file doesn't say."""

    ncu_version: str | None = None
    cache_control: str | None = None
    clock_control: str | None = None
    replay_mode: str | None = None
    # `ncu`'s long options as given, without dashes. Repeated ones are joined by commas.
    options: Mapping[str, str] = {}
    program: tuple[str, ...] = ()  # redacted, and only ever shown


class Activity(Struct, frozen=True):
    """Time outside kernels, from Nsight Systems."""

    name: str
    kind: Literal["copy", "api"]
    total_ns: float
    calls: int
    max_ns: float | None = None


class Report(Struct, frozen=True, kw_only=True, dict=True):
    format: str  # such as "ncu-rep" or "raw-csv"; Nsight Systems formats start with "nsys"
    launches: tuple[LaunchInfo, ...]  # `launches[i].index == i`
    settings: CaptureSettings = CaptureSettings()
    failure: str | None = None  # the cause and remedy of an error logged beside the results
    losses: str | None = None  # what a cut took from pasted or saved text, and was left out
    activities: tuple[Activity, ...] = ()
    trace: "Trace | None" = None  # its `launches` then sum up each of the trace's variants
    aimed_at: tuple[LaunchInfo, ...] = ()  # by the capture that made it, most important first

    @cached_property
    def derived(self) -> dict[type, object]:
        """What higher layers have worked out, by type. A changed copy starts with nothing."""
        return {}

    @property
    def launch_count(self) -> int:
        return sum(launch.invocations for launch in self.launches if not launch.is_graph)

    @property
    def gpu(self) -> str | None:
        names = dict.fromkeys(launch.gpu for launch in self.launches if launch.gpu)
        return ", ".join(names) or None

    @property
    def from_nsight_systems(self) -> bool:
        return self.format.startswith("nsys")
