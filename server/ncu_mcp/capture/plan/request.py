"""What a caller asks of a capture. The fields are `collect_profile`'s arguments."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import asdict, replace

from ncu_mcp.capture.plan import goals, passes
from ncu_mcp.report.launchers import known_launcher, known_server, rank_launcher

Processes = Literal["single", "children", "mpi"]
Measure = Literal["stable", "realistic"]
Clocks = Literal["base", "boost", "none"]
NameBase = Literal["function", "demangled", "mangled"]
NvtxKind = Literal["push_pop", "start_end", "expression"]
NvtxScope = Literal["thread", "process"]
ReplayMode = Literal["kernel", "application", "range", "app-range"]
Communicator = Literal["shmem", "tcp"]

DEFAULT_TIMEOUT_S = 600.0
# An endless program is traced for long enough to start up. One that ends is traced whole, within a
# size that is still quick to read.
_TRACE_UNTIL_KILLED_S, _LONGEST_TRACE_S = 30, 120
# Enough to get past a framework's initialisation, at one pass each.
_SURVEY_LAUNCHES = 500
_UNFILTERED_LAUNCHES = 10


class Request(Struct, frozen=True, kw_only=True):
    command: Sequence[str]
    goal: goals.Goal = "triage"
    kernel: str | None = None
    kernel_regex: str | None = None
    name_base: NameBase | None = None
    kernel_id: str | None = None
    launch_count: int | None = None
    launch_skip: int | None = None
    skip_before_match: int | None = None
    per_shape: bool = False
    nvtx_range: str | None = None
    nvtx_kind: NvtxKind | None = None
    nvtx_exclude: str | None = None
    nvtx_scope: NvtxScope | None = None
    profiler_api: bool = False
    sections: Sequence[str] = ()
    metrics: Sequence[str] = ()
    import_source: bool | None = None
    source_folders: Sequence[str] = ()
    measure: Measure = "stable"
    clocks: Clocks | None = None
    replay_mode: ReplayMode | None = None
    whole_graphs: bool = False
    pm_sampling_interval: int | None = None
    pm_sampling_buffer: int | None = None
    warp_sampling_interval: int | None = None
    warp_sampling_passes: int | None = None
    processes: Processes | None = None
    process_filter: str | None = None
    launcher: Sequence[str] = ()
    rank_env: str | None = None
    communicator: Communicator | None = None
    communicator_host: str | None = None
    mps_clients: int | None = None
    kill: bool | None = None  # None is on for a known server
    reason: str | None = None
    rerun: bool = False
    cwd: str | None = None
    env: Mapping[str, str] = {}
    out_dir: str | None = None
    name: str | None = None
    details: bool = False
    timeout_s: float = DEFAULT_TIMEOUT_S
    max_runs: int | None = None
    dry_run: bool = False
    baseline: str | None = None
    trace_s: int | None = None
    keep_trace: bool = False
    operators: bool = False

    def arguments(self) -> dict[str, Any]:
        """The call that makes this request, without defaults and without `env`."""
        given, defaults = asdict(self), asdict(Request(command=()))
        del given["env"]
        return {
            name: list(value) if isinstance(value, tuple) else value
            for name, value in given.items()
            if value != defaults[name] and value != []
        }

    def __repr__(self) -> str:
        return f"Request({self.arguments()})"  # `env` may hold secrets

    def __rich_repr__(self) -> list[tuple[str, object]]:
        return list(self.arguments().items())

    def as_diagnosis(self) -> "Request":
        """The last run of `auto`, which takes settings for PM sampling without its section."""
        is_sampled = self.pm_sampling_interval or self.pm_sampling_buffer
        sections = dict.fromkeys((*self.sections, *["PmSampling"] * bool(is_sampled)))
        untraced = replace(self, trace_s=None, keep_trace=False, operators=False)
        return replace(untraced, goal="diagnosis", sections=tuple(sections))

    @property
    def program_runs(self) -> int:
        """For `auto`, those of all its captures."""
        if self.goal == "auto":
            return (not self.names_one_kernel) + self.as_diagnosis().program_runs
        return self.expected_passes if self.reruns_program and self.goal != "trace" else 1

    @property
    def kills(self) -> bool:
        return bool(known_server(self.command)) if self.kill is None else self.kill

    @property
    def seconds_to_trace(self) -> int:
        is_short = self.kill and not known_server(self.command)  # a server takes long to start
        usual = _TRACE_UNTIL_KILLED_S if is_short else _LONGEST_TRACE_S
        # With `kill`, the trace ends in time for what follows it.
        return self.trace_s or max(int(min(usual, self.timeout_s / 2) if self.kills else usual), 1)

    @property
    def all_sections(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*goals.SECTIONS.get(self.goal, ()), *self.sections)))

    @property
    def expected_passes(self) -> int:
        """An estimate of how many times each launch is replayed."""
        return passes.expected_passes(self.goal, self.sections, self.metrics)

    @property
    def replay(self) -> ReplayMode:
        return self.replay_mode or ("application" if self.measure == "realistic" else "kernel")

    @property
    def replays_ranges(self) -> bool:
        return self.replay in ("range", "app-range")

    @property
    def reruns_program(self) -> bool:
        return self.replay in ("application", "app-range")

    @property
    def imports_source(self) -> bool:
        if self.import_source is not None:
            return self.import_source
        wanted = self.goal in ("diagnosis", "source", "full") or bool(self.source_folders)
        return wanted and not self.replays_ranges

    @property
    def clock_control(self) -> Clocks:
        if os.environ.get("NCU_MCP_LOCK_CLOCKS", "").lower() in ("0", "false", "no", "off"):
            return "none"
        return self.clocks or ("none" if self.measure == "realistic" else "base")

    @property
    def has_ranks(self) -> bool:
        return bool(self.launcher or self.processes == "mpi" or rank_launcher(self.command))

    @property
    def follows_children(self) -> bool:
        if self.processes == "children" or self.process_filter:
            return True
        # Under a launcher prefix each rank has its own ncu, whose application is the rank itself.
        wraps_ranks = self.processes == "mpi" and not self.launcher
        is_known = known_launcher(self.command) or known_server(self.command)
        return wraps_ranks or self.communicator == "shmem" or bool(is_known)

    @property
    def names_kernel(self) -> bool:
        return bool(self.kernel or self.kernel_regex or self.kernel_id)

    @property
    def names_one_kernel(self) -> bool:
        """Unlike a pattern, a name leaves `auto` nothing to choose."""
        return bool(self.kernel_id or (self.kernel and not self.kernel.startswith("regex:")))

    @property
    def only_by_count(self) -> bool:
        """Whether an aim has to do without `per_shape` and `skip_before_match`."""
        is_concurrent = self.mps_clients or self.communicator == "shmem"
        return bool(is_concurrent or self.replays_ranges or (self.kills and self.reruns_program))

    @property
    def is_filtered(self) -> bool:
        pattern = self.kernel_regex or (self.kernel or "").removeprefix("regex:")
        picks_kernel = pattern.strip("^$()") not in ("", ".", ".*", ".+") or self.kernel_id
        takes_few = self.launch_count is not None and self.launch_count <= _UNFILTERED_LAUNCHES
        is_slice = takes_few or self.launch_skip is not None or self.skip_before_match is not None
        return bool(picks_kernel or self.nvtx_range or self.profiler_api or is_slice)

    @property
    def launch_limit(self) -> int:
        if self.launch_count is not None:
            return self.launch_count
        if self.goal == "survey":
            return _SURVEY_LAUNCHES
        return 1 if self.names_kernel or self.is_deep else _UNFILTERED_LAUNCHES

    @property
    def is_deep(self) -> bool:
        """Whether it collects more than a survey or a triage does."""
        beyond_triage = set(self.all_sections) - set(goals.TRIAGE)
        return bool(self.goal == "full" or beyond_triage or self.metrics)
