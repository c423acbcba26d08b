"""The labels that `ncu`'s details and source pages print, and the metrics behind them."""

import re
from functools import cache

_ELAPSED = ".avg.pct_of_peak_sustained_elapsed"
_ACTIVE = ".avg.pct_of_peak_sustained_active"
# A few labels moved from active to elapsed cycles in 2025. The reader tells which from the values.
EITHER_BASIS = "{basis}"
_EITHER = f".pct_of_peak_sustained_{EITHER_BASIS}"
_BYTES_PER_SECTOR = "smsp__sass_average_data_bytes_per_sector_mem_"
_SAMPLED_STALL = "smsp__pcsamp_warps_issue_stalled_"
_ACCESSES = {
    f"{space.title()} {word}": f"{space}_op_{op}"
    for space in ("global", "local")
    for word, op in (("Loads", "ld"), ("Stores", "st"))
}
_UNITS = {
    "DRAM": "dram",
    "L1": "l1tex",
    "L2": "lts",
    "SM": "sm",
    "SMSP": "smsp",
    "MC Channel": "mcc",
}
_SHORT_STALLS = {
    "dispatch": "dispatch_stall",
    "imc": "imc_miss",
    "lg": "lg_throttle",
    "long_sb": "long_scoreboard",
    "math": "math_pipe_throttle",
    "mio": "mio_throttle",
    "no_inst": "no_instructions",
    "short_sb": "short_scoreboard",
    "sleep": "sleeping",
    "tex": "tex_throttle",
    "gmma": "warpgroup_arrive",
}

TITLES = {
    "SpeedOfLight": "GPU Speed Of Light Throughput",
    "SpeedOfLight_RooflineChart": "GPU Speed Of Light Roofline Chart",
    "PmSampling": "PM Sampling",
    "ComputeWorkloadAnalysis": "Compute Workload Analysis",
    "MemoryWorkloadAnalysis": "Memory Workload Analysis",
    "MemoryWorkloadAnalysis_Chart": "Memory Workload Analysis Chart",
    "MemoryWorkloadAnalysis_Tables": "Memory Workload Analysis Tables",
    "SchedulerStats": "Scheduler Statistics",
    "WarpStateStats": "Warp State Statistics",
    "InstructionStats": "Instruction Statistics",
    "LaunchStats": "Launch Statistics",
    "Occupancy": "Occupancy",
    "WorkloadDistribution": "GPU and Memory Workload Distribution",
    "SourceCounters": "Source Counters",
}
_IDS = {title.lower(): section for section, title in TITLES.items()} | {
    "gpu speed of light": "SpeedOfLight"
}

# Within a section, a metric's current label comes before its older ones.
LABELS: dict[str, dict[str, str]] = {
    "SpeedOfLight": {
        "DRAM Frequency": "dram__cycles_elapsed.avg.per_second",
        "SM Frequency": "gpc__cycles_elapsed.avg.per_second",
        "Elapsed Cycles": "gpc__cycles_elapsed.max",
        "Memory Throughput": "gpu__compute_memory_throughput" + _ELAPSED,
        "DRAM Throughput": "gpu__dram_throughput" + _ELAPSED,
        "Duration": "gpu__time_duration.sum",
        "L1/TEX Cache Throughput": "l1tex__throughput" + _ACTIVE,
        "L2 Cache Throughput": "lts__throughput" + _ELAPSED,
        "SM Active Cycles": "sm__cycles_active.avg",
        "Compute (SM) Throughput": "sm__throughput" + _ELAPSED,
        "Memory Frequency": "dram__cycles_elapsed.avg.per_second",
        "Memory [%]": "gpu__compute_memory_throughput" + _ELAPSED,
        "SOL Memory": "gpu__compute_memory_throughput" + _ELAPSED,
        "SOL DRAM": "gpu__dram_throughput" + _ELAPSED,
        "SOL FB": "fbpa__throughput" + _ELAPSED,
        "SOL L1/TEX Cache": "l1tex__throughput" + _ACTIVE,
        "SOL TEX": "l1tex__throughput" + _ACTIVE,
        "SOL L2 Cache": "lts__throughput" + _ELAPSED,
        "SOL L2": "lts__throughput" + _ELAPSED,
        "Compute (SM) [%]": "sm__throughput" + _ELAPSED,
        "SM [%]": "sm__throughput" + _ELAPSED,
        "SOL SM": "sm__throughput" + _ELAPSED,
    },
    "SpeedOfLight_RooflineChart": {
        "SM Frequency": "sm__cycles_elapsed.avg.per_second",
        "Theoretical DRAM Bytes Accessible": "dram__bytes.sum.peak_sustained",
        **{
            label.format(op.upper()): name.format(f"sass_thread_inst_executed_op_{op}_pred_on")
            for op in ("fadd", "fmul", "ffma", "dadd", "dmul", "dfma", "hadd", "hmul", "hfma")
            for label, name in {
                "Predicated-On {} Thread Instructions Executed Per Cycle": (
                    "smsp__{}.sum.per_cycle_elapsed"
                ),
                "Theoretical Predicated-On {} Thread Instructions Executed": (
                    "sm__{}.sum.peak_sustained"
                ),
            }.items()
        },
        **{
            label.format(op.upper()): name.format(f"sass_thread_inst_executed_op_{op}_pred_on_x2")
            for op in ("ffma", "dfma")
            for label, name in {
                "Predicated-On {} Operations Per Cycle": "derived__smsp__{}",
                "Theoretical Predicated-On {} Operations": "derived__sm__{}",
            }.items()
        },
    },
    "PmSampling": {
        "Maximum Buffer Size": "profiler__pmsampler_buffer_size_bytes",
        "Dropped Samples": "profiler__pmsampler_dropped_samples",
        "Maximum Sampling Interval": "profiler__pmsampler_interval_time",
        "# Pass Groups": "profiler__pmsampler_pass_groups",
    },
    "ComputeWorkloadAnalysis": {
        "Executed Ipc Active": "sm__inst_executed.avg.per_cycle_active",
        "Executed Ipc Elapsed": "sm__inst_executed.avg.per_cycle_elapsed",
        "Issued Ipc Active": "sm__inst_issued.avg.per_cycle_active",
        "Issue Slots Busy": "sm__inst_issued.avg" + _EITHER,
        "Max. Issued Slots Busy": "sm__inst_issued.max" + _EITHER,
        "SM Busy": "sm__instruction_throughput.avg" + _EITHER,
        "Issue Slots Max": "sm__inst_issued.max" + _EITHER,
    },
    "MemoryWorkloadAnalysis": {
        "Memory Throughput": "dram__bytes.sum.per_second",
        "Mem Busy": "gpu__compute_memory_access_throughput" + _ELAPSED,
        "Max Bandwidth": "gpu__compute_memory_request_throughput" + _ELAPSED,
        "L1/TEX Hit Rate": "l1tex__t_sector_hit_rate.pct",
        "L2 Hit Rate": "lts__t_sector_hit_rate.pct",
        "Mem Pipes Busy": "sm__memory_throughput" + _ELAPSED,
        "Local Memory Spilling Requests": "derived__local_spilling_requests",
        "Local Memory Spilling Request Overhead": "derived__local_spilling_requests_pct",
        "Shared Memory Spilling Requests": "derived__shared_spilling_requests",
        "Shared Memory Spilling Request Overhead": "derived__shared_spilling_requests_pct",
        "L2 Persisting Size": "launch__persisting_l2_cache_size",
        "L2 Sector Misses": "lts__t_sectors_lookup_miss.sum",
        "L1 Hit Rate": "l1tex__t_sector_hit_rate.pct",
    },
    "MemoryWorkloadAnalysis_Chart": {
        "DRAM Bandwidth": "dram__bytes.sum.per_second",
        "L2 Cache Sectors": "lts__t_sectors.sum",
        "L2 Cache Sector Throughput For TEX": "lts__t_sectors_srcunit_tex" + _ELAPSED,
        "Missed L2 Cache Sectors For TEX": "lts__t_sectors_srcunit_tex_lookup_miss.sum",
        "PCIe read bandwidth": "pcie__read_bytes.sum.per_second",
        "PCIe write bandwidth": "pcie__write_bytes.sum.per_second",
        "DRAM bandwidth": "dram__bytes.sum.per_second",
    },
    "MemoryWorkloadAnalysis_Tables": {
        "L1TEX Throughput": "l1tex__throughput" + _ELAPSED,
        "L1TEX Sectors": "l1tex__t_sectors.sum",
        "L2 Throughput": "lts__throughput" + _ELAPSED,
        "Active L1TEX Cycles": "l1tex__cycles_active.sum",
        "L2 Hit Rate For Loads": "lts__t_sector_op_read_hit_rate.pct",
        "L2 Hit Rate For Stores": "lts__t_sector_op_write_hit_rate.pct",
        **{
            label.format(words): name.format(access)
            for words, access in _ACCESSES.items()
            for label, name in {
                "L1TEX Hit Rate For {}": "l1tex__t_sector_pipe_lsu_mem_{}_hit_rate.pct",
                "Average Bytes Per Sector For {}": _BYTES_PER_SECTOR + "{}.ratio",
                "Maximum Bytes Per Sector For {}": _BYTES_PER_SECTOR + "{}.max_rate",
            }.items()
        },
    },
    "SchedulerStats": {
        "One or More Eligible": "smsp__issue_active" + _ACTIVE,
        "Issued Warp Per Scheduler": "smsp__issue_active.avg.per_cycle_active",
        "No Eligible": "smsp__issue_inst0" + _ACTIVE,
        "Active Warps Per Scheduler": "smsp__warps_active.avg.per_cycle_active",
        "Eligible Warps Per Scheduler": "smsp__warps_eligible.avg.per_cycle_active",
        "Theoretical Warps Per Scheduler": "smsp__maximum_warps_avg_per_active_cycle",
        "GPU Maximum Warps Per Scheduler": "smsp__warps_active.avg.peak_sustained",
        "Theoretical Active Warps Per Scheduler": "smsp__warps_active.avg.peak_sustained",
        "Instructions Per Active Issue Slot": "smsp__inst_issued_per_issue_active.ratio",
    },
    "WarpStateStats": {
        "Warp Cycles Per Issued Instruction": "smsp__average_warp_latency_per_inst_issued.ratio",
        "Warp Cycles Per Executed Instruction": (
            "smsp__average_warps_active_per_inst_executed.ratio"
        ),
        "Avg. Active Threads Per Warp": "smsp__thread_inst_executed_per_inst_executed.ratio",
        "Avg. Not Predicated Off Threads Per Warp": (
            "smsp__thread_inst_executed_pred_on_per_inst_executed.ratio"
        ),
        "Warp Cycles Per Issue Active": "smsp__average_warps_active_per_issue_active.ratio",
        **{
            ("" if reason == "Selected" else "Stall ") + reason: (
                f"smsp__average_warps_issue_stalled_{reason.lower().replace(' ', '_')}"
                "_per_issue_active.ratio"
            )
            for reason in (
                *("Barrier", "Branch Resolving", "Dispatch Stall", "Drain", "GMMA", "IMC Miss"),
                *("LG Throttle", "Long Scoreboard", "Math Pipe Throttle", "Membar", "Misc"),
                *("MIO Throttle", "No Instruction", "Not Selected", "Selected", "Sleeping"),
                *("Short Scoreboard", "Tex Throttle", "Wait"),
            )
        },
    },
    "InstructionStats": {
        "Executed Instructions": "smsp__inst_executed.sum",
        "Issued Instructions": "smsp__inst_issued.sum",
        "Avg. Executed Instructions Per Scheduler": "smsp__inst_executed.avg",
        "Avg. Issued Instructions Per Scheduler": "smsp__inst_issued.avg",
        "Local Memory Spilling Requests": "sass__inst_executed_register_spilling_mem_local",
        "Shared Memory Spilling Requests": "sass__inst_executed_register_spilling_mem_shared",
        "Executed Warp-Level Instructions By Basic SASS Opcode": "sass__inst_executed_per_opcode",
    },
    "LaunchStats": {
        "Block Size": "launch__block_size",
        "Grid Size": "launch__grid_size",
        "Threads": "launch__thread_count",
        "Waves Per SM": "launch__waves_per_multiprocessor",
        "Registers Per Thread": "launch__registers_per_thread",
        "Shared Memory Configuration Size": "launch__shared_mem_config_size",
        "Shared Memory Per Block": "launch__shared_mem_per_block",
        "Driver Shared Memory Per Block": "launch__shared_mem_per_block_driver",
        "Dynamic Shared Memory Per Block": "launch__shared_mem_per_block_dynamic",
        "Static Shared Memory Per Block": "launch__shared_mem_per_block_static",
        "Function Cache Configuration": "launch__func_cache_config",
        "Cluster Scheduling Policy": "launch__cluster_scheduling_policy",
        "Cluster Size": "launch__cluster_size",
        "Preferred Cluster Size": "launch__preferred_cluster_size",
        "Stack Size": "launch__stack_size",
        "# SMs": "launch__sm_count",
        "# TPCs": "launch__tpc_count",
        "Enabled TPC IDs": "launch__tpc_enabled",
        "Uses Green Context": "launch__uses_green_context",
    },
    "Occupancy": {
        "Block Limit SM": "launch__occupancy_limit_blocks",
        "Block Limit Registers": "launch__occupancy_limit_registers",
        "Block Limit Shared Mem": "launch__occupancy_limit_shared_mem",
        "Block Limit Warps": "launch__occupancy_limit_warps",
        "Block Limit Barriers": "launch__occupancy_limit_barriers",
        "Block Barrier Count": "launch__barrier_count",
        "Theoretical Active Warps per SM": "sm__maximum_warps_avg_per_active_cycle",
        "Theoretical Occupancy": "sm__maximum_warps_per_active_cycle_pct",
        "Achieved Occupancy": "sm__warps_active" + _ACTIVE,
        "Achieved Active Warps Per SM": "sm__warps_active.avg.per_cycle_active",
        "Max Active Clusters": "launch__cluster_max_active",
        "Max Cluster Size": "launch__cluster_max_potential_size",
        "Overall GPU Occupancy": "launch__occupancy_cluster_gpu_pct",
        "Cluster Occupancy": "launch__occupancy_cluster_pct",
    },
    "WorkloadDistribution": {
        label.format(word): name.format(unit)
        for word, unit in _UNITS.items()
        for label, name in {
            "Average {} Active Cycles": "{}__cycles_active.avg",
            "Total {} Elapsed Cycles": "{}__cycles_elapsed.sum",
        }.items()
    },
    "SourceCounters": {
        "Branch Instructions Ratio": "derived__smsp__inst_executed_op_branch_pct",
        "Branch Instructions": "smsp__inst_executed_op_branch.sum",
        "Branch Efficiency": "smsp__sass_average_branch_targets_threads_uniform.pct",
        "Avg. Divergent Branches": "smsp__sass_branch_targets_threads_divergent.avg",
        "Divergent Branches": "smsp__branch_targets_threads_divergent",
        "# Samples": "smsp__pcsamp_sample_count",
        "Instructions Executed": "inst_executed",
        "Thread Instructions Executed": "thread_inst_executed",
        "Predicated-On Thread Instructions Executed": "thread_inst_executed_true",
        "Avg. Threads Executed": "derived__avg_thread_executed",
        "Avg. Predicated-On Threads Executed": "derived__avg_thread_executed_true",
        "L1 Tag Requests Global": "memory_l1_tag_requests_global",
        "L1 Conflicts Shared N-Way": "derived__memory_l1_conflicts_shared_nway",
        "L1 Wavefronts Shared Excessive": "derived__memory_l1_wavefronts_shared_excessive",
        "L1 Wavefronts Shared": "memory_l1_wavefronts_shared",
        "L1 Wavefronts Shared Ideal": "memory_l1_wavefronts_shared_ideal",
        "L2 Theoretical Sectors Global Excessive": (
            "derived__memory_l2_theoretical_sectors_global_excessive"
        ),
        "L2 Theoretical Sectors Global": "memory_l2_theoretical_sectors_global",
        "L2 Theoretical Sectors Global Ideal": "memory_l2_theoretical_sectors_global_ideal",
        "L2 Theoretical Sectors Local": "memory_l2_theoretical_sectors_local",
        "L1 Sectors Global": "memory_l1_sectors_global",
        "L1 Sectors Shared Excessive": "derived__memory_l1_sectors_shared_excessive",
        "L1 Sectors Shared": "memory_l1_sectors_shared",
        "L1 Sectors Shared Ideal": "memory_l1_sectors_shared_ideal",
        "L2 Sectors Global Excessive": "derived__memory_l2_sectors_global_excessive",
        "L2 Sectors Global": "memory_l2_sectors_global",
        "L2 Sectors Global Ideal": "memory_l2_sectors_global_ideal",
        "L2 Sectors Local": "memory_l2_sectors_local",
        "L1 Active Cycles": "l1tex__cycles_active.sum",
        "L2 Active Cycles": "lts__cycles_active.sum",
    },
}

_BY_UNIT = {
    ("Memory Throughput", "%"): LABELS["SpeedOfLight"]["Memory Throughput"],
    ("Memory Throughput", "byte/s"): LABELS["MemoryWorkloadAnalysis"]["Memory Throughput"],
    ("Maximum Sampling Interval", "cycle"): "profiler__pmsampler_interval_cycles",
}
_PIPES = {
    "Shared (FP64+Tensor)": "shared",
    "Shared FMA Heavy": "fmaheavy",
    "Shared FMA Heavy + ALU Lite": "fmaheavy",
    "FMA Heavy": "fmaheavy_subpipe_fmaheavy",
    "ALU Lite": "fmaheavy_subpipe_alulite",
    "ALU Heavy": "aluheavy",
    "FMA Lite": "fmalite",
    "FMA (FP16)": "fma_type_fp16",
    "FP64 (DMMA)": "fp64_op_dmma",
    "FP64 (FP64)": "fp64_op_fp64",
    "Tensor (All)": "tensor",
    "Tensor (FP)": "tensor_{}_hmma",
    "Tensor (INT)": "tensor_{}_imma",
    "Tensor (DP)": "tensor_{}_dmma",
    "Tensor (Warp Group)": "tensor_{}_gmma",
} | {
    label: label.lower()
    for label in ("ADU", "ALU", "CBU", "FMA", "FP16", "FP64", "LSU", "TEX", "TMA", "Uniform", "XU")
}
_FIRST_WITH_SUBPIPES = 10  # compute capability
METRIC_NAME = re.compile(r"[A-Za-z][A-Za-z0-9.:]*+_[\w.:]*+", re.ASCII)
_LABEL_AND_NAME = re.compile(rf"\(({METRIC_NAME.pattern})\)$", re.ASCII)
_BREAKDOWN = re.compile(r"(?:SOL )?([A-Z][A-Z0-9]+): ([A-Za-z0-9 ]+)")
_STALL_COLUMN = re.compile(r"stall_(\w+)( \(Not Issued\))?")


def section_id(title: str) -> str:
    return "SpeedOfLight_RooflineChart" if "Roofline" in title else _IDS.get(title.lower(), title)


def label_of(metric_name: str) -> tuple[str, str] | None:
    """The id of the section that prints this metric, and its label there."""
    return _labels_by_name().get(metric_name)


def metric_of(label: str, section: str, unit: str, table: str = "", major: int = 0) -> str | None:
    """`unit` is the base unit, `table` the body table's title, `major` the compute capability."""
    if stall := _STALL_COLUMN.fullmatch(label):
        reason = _SHORT_STALLS.get(stall[1], stall[1])
        return _SAMPLED_STALL + reason + ("_not_issued" if stall[2] else "")
    if METRIC_NAME.fullmatch(label):
        return label
    if named := _LABEL_AND_NAME.search(label[-200:]):
        return named[1]
    if part := _BREAKDOWN.fullmatch(label):
        counter = part[2].lower().replace(" ", "_")
        prefix = "fbpa" if counter == "dram_sectors" else _UNITS.get(part[1], part[1].lower())
        return f"{prefix}__{counter}{_ELAPSED}"
    if label in _PIPES and "Pipe Utilization" in table:
        return _pipe_metric(label, table, major)
    if name := _BY_UNIT.get((label, unit)) or LABELS.get(section, {}).get(label):
        return name
    # Sections repeat each other's metrics. A custom section may mean anything by a label.
    borrows = not section or section in TITLES
    names = [own[label] for own in LABELS.values() if label in own]
    is_ambiguous = not section and len(set(names)) > 1 and label not in LABELS["SpeedOfLight"]
    return names[0] if names and borrows and not is_ambiguous else None


def _pipe_metric(label: str, table: str, major: int) -> str:
    pipe = _PIPES[label].format("subpipe" if major >= _FIRST_WITH_SUBPIPES else "op")
    basis = _ELAPSED if "elapsed" in table else _ACTIVE
    # Before 2022 there was one table, which counted cycles for these two pipes only.
    in_cycles = "instructions" not in table if "%" in table else pipe in ("alu", "fma")
    name = f"sm__pipe_{pipe}_cycles_active" if in_cycles else f"sm__inst_executed_pipe_{pipe}"
    return name + basis


@cache
def _labels_by_name() -> dict[str, tuple[str, str]]:
    found: dict[str, tuple[str, str]] = {}
    for section, labels in LABELS.items():
        for label, name in labels.items():
            for basis in ("active", "elapsed"):
                found.setdefault(name.replace(EITHER_BASIS, basis), (section, label))
    return found
