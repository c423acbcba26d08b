"""The answer of `import_report`."""

from ncu_mcp.results.base import Caveat, NextCapture, Result
from ncu_mcp.results.diagnosis import Limiter
from ncu_mcp.results.program import ProgramSummary


class ConfigurationSummary(Result):
    grid: tuple[int, int, int] | None
    block: tuple[int, int, int] | None
    launches: int
    typical_launch: int
    median_ns: float | None
    range_ns: tuple[float, float] | None
    warm_up_launch: int | None


class KernelSummary(Result):
    name: str
    signature: str
    launches: int
    total_ns: float | None
    share: float | None
    typical_launch: int
    tags: list[str]
    configurations: list[ConfigurationSummary]
    configuration_count: int
    typical_ns: float | None
    saveable_ns: float  # its time in the steady work, less what other streams hide
    program_share: float  # that, as a share of the program's time
    family: str | None  # such as "batch norm"
    functor: str | None  # what it does, if its name is a wrapper's
    launched_in: str | None  # the operator or NVTX range that launches most of its time
    limiter: Limiter | None = None  # null where the kernel was not analysed


class Opportunity(Result):
    kernel: str
    launch: int
    finding: str
    saveable_ns: float  # over the launches of that configuration, at the expected gain


class Settings(Result):
    ncu_version: str | None
    cache_control: str | None
    clock_control: str | None
    replay_mode: str | None
    replay_passes: int | None
    collected: str | None
    program: list[str]


class NvtxSummary(Result):
    name: str
    launches: int
    total_ns: float


class RankSummary(Result):
    count: int
    slowest_rank: int
    slowest_ns: float
    mean_ns: float
    imbalance: float  # slowest / mean
    kernel: str  # where the slowest rank loses most to the mean
    launch: int
    same_launches: bool


class Outside(Result):
    """Time that Nsight Systems saw outside kernels."""

    kernels_ns: float
    copies_ns: float
    start_up_call: str | None
    start_up_ns: float
    outweighs_kernels: bool


class Overview(Result):
    report_id: str
    path: str | None  # of a trace that Nsight Systems can open
    format: str
    gpu: str | None
    launch_count: int
    kernel_count: int
    program: ProgramSummary
    kernels: list[KernelSummary]
    opportunities: list[Opportunity]
    settings: Settings
    can_answer: list[str]
    cannot_answer: dict[str, str]  # the question, and what would answer it
    nvtx_ranges: list[NvtxSummary]
    ranks: RankSummary | None
    outside_kernels: Outside | None
    caveats: list[Caveat]
    next_steps: list[str]
    next_capture: NextCapture | None
