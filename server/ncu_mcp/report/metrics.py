"""One name for each quantity, mapped to `ncu`'s names across chips and versions."""

from enum import Enum, auto
from typing import Literal

from msgspec import Struct

from ncu_mcp.report.model import Concept

ELAPSED = ".avg.pct_of_peak_sustained_elapsed"
ACTIVE = ".avg.pct_of_peak_sustained_active"
BUSIEST = ".max.pct_of_peak_sustained_elapsed"
IDLEST = ".min.pct_of_peak_sustained_elapsed"
SECTOR_BYTES = 32
WIDEST_ACCESS = 16  # bytes for each thread
WARP_SIZE = 32
LINE_BYTES = 128
SECTORS_PER_LINE = LINE_BYTES // SECTOR_BYTES
SCHEDULERS = 4  # in an SM

SPEED_OF_LIGHT = "SpeedOfLight"
LAUNCH_STATS = "LaunchStats"
OCCUPANCY = "Occupancy"
MEMORY = "MemoryWorkloadAnalysis"
MEMORY_TABLES = "MemoryWorkloadAnalysis_Tables"
MEMORY_CHART = "MemoryWorkloadAnalysis_Chart"
SCHEDULER = "SchedulerStats"
WARP_STATES = "WarpStateStats"
SOURCE_COUNTERS = "SourceCounters"
INSTRUCTIONS = "InstructionStats"
ROOFLINE = "SpeedOfLight_RooflineChart"


def _concept(section: str, label: str, *names: str) -> Concept:
    return Concept(label, section, names)


DURATION = _concept(SPEED_OF_LIGHT, "duration", "gpu__time_duration.sum", "gpu__time_duration.avg")
COMPUTE_TOTAL = _concept(SPEED_OF_LIGHT, "Compute %", "sm__throughput" + ELAPSED)
MEMORY_TOTAL = _concept(SPEED_OF_LIGHT, "Memory %", "gpu__compute_memory_throughput" + ELAPSED)
ELAPSED_CYCLES = _concept(
    SPEED_OF_LIGHT, "elapsed cycles", "gpc__cycles_elapsed.max", "sm__cycles_elapsed.avg"
)
ACTIVE_CYCLES = _concept(SPEED_OF_LIGHT, "SM active cycles", "sm__cycles_active.avg")
BUSIEST_SM_CYCLES = _concept(SPEED_OF_LIGHT, "busiest SM's cycles", "sm__cycles_active.max")
CLOCK = _concept(
    SPEED_OF_LIGHT,
    "SM clock",
    "gpc__cycles_elapsed.avg.per_second",
    "sm__cycles_elapsed.avg.per_second",
)
ATOMIC_LOAD = _concept(
    SPEED_OF_LIGHT, "L2 atomic load", "lts__d_atomic_input_cycles_active" + ELAPSED
)
BUSIEST_ATOMIC_LOAD = _concept(
    SPEED_OF_LIGHT, "busiest slice's atomic load", "lts__d_atomic_input_cycles_active" + BUSIEST
)
L1_WAVEFRONT_LOAD = _concept(
    SPEED_OF_LIGHT, "L1 wavefront load", "l1tex__data_pipe_lsu_wavefronts" + ELAPSED
)
LOAD_STORE_LOAD = _concept(
    SPEED_OF_LIGHT, "load/store instruction load", "sm__inst_executed_pipe_lsu" + ELAPSED
)
FMA_LOAD = _concept(SPEED_OF_LIGHT, "FMA pipe load", "sm__pipe_fma_cycles_active" + ELAPSED)
BARRIER_LOAD = _concept(
    SPEED_OF_LIGHT, "barrier and constant load", "sm__inst_executed_pipe_adu" + ELAPSED
)
BUSIEST_SLICE = _concept(SPEED_OF_LIGHT, "busiest L2 slice", "lts__throughput" + BUSIEST)
HOST_FILL_LOAD = _concept(
    SPEED_OF_LIGHT, "L2's load of fills from the host", "lts__d_sectors_fill_sysmem" + ELAPSED
)
L2_CYCLES = _concept(SPEED_OF_LIGHT, "cycles of all L2 slices", "lts__cycles_elapsed.sum")
L1_FILL_LOAD = _concept(
    SPEED_OF_LIGHT, "L1's load of fills from L2", "l1tex__m_xbar2l1tex_read_sectors" + ELAPSED
)
DRAM_CLOCK = _concept(SPEED_OF_LIGHT, "DRAM clock", "dram__cycles_elapsed.avg.per_second")

GRID_SIZE = _concept(LAUNCH_STATS, "blocks", "launch__grid_size")
BLOCK_SIZE = _concept(LAUNCH_STATS, "threads per block", "launch__block_size")
WAVES = _concept(LAUNCH_STATS, "waves", "launch__waves_per_multiprocessor")
# The launch's own count comes first: MIG and green contexts give it only part of the GPU.
SM_COUNT = _concept(
    LAUNCH_STATS, "SMs", "launch__sm_count", "device__attribute_multiprocessor_count"
)
REGISTERS = _concept(LAUNCH_STATS, "registers per thread", "launch__registers_per_thread")
SHARED_STATIC = _concept(LAUNCH_STATS, "static shared", "launch__shared_mem_per_block_static")
SHARED_DYNAMIC = _concept(LAUNCH_STATS, "dynamic shared", "launch__shared_mem_per_block_dynamic")
SHARED_DRIVER = _concept(LAUNCH_STATS, "driver's shared", "launch__shared_mem_per_block_driver")
SHARED_CARVEOUT = _concept(LAUNCH_STATS, "shared carve-out", "launch__shared_mem_config_size")
CLUSTER_SIZE = _concept(LAUNCH_STATS, "blocks per cluster", "launch__cluster_size")
USES_MPS = _concept(LAUNCH_STATS, "MPS", "launch__uses_mps")

ACHIEVED_OCCUPANCY = _concept(OCCUPANCY, "achieved occupancy", "sm__warps_active" + ACTIVE)
ACTIVE_WARPS = _concept(OCCUPANCY, "active warps per SM", "sm__warps_active.avg.per_cycle_active")
THEORETICAL_OCCUPANCY = _concept(
    OCCUPANCY, "theoretical occupancy", "sm__maximum_warps_per_active_cycle_pct"
)
MOST_CLUSTERS = _concept(OCCUPANCY, "clusters that fit", "launch__cluster_max_active")
BLOCK_LIMITS = {
    resource: _concept(OCCUPANCY, f"block limit by {resource}", f"launch__occupancy_limit_{name}")
    for resource, name in (
        ("warp slots", "warps"),
        ("registers", "registers"),
        ("shared memory", "shared_mem"),
        ("block slots", "blocks"),
        ("barriers", "barriers"),
    )
}

DRAM_RATE = _concept(MEMORY, "DRAM bandwidth", "dram__bytes.sum.per_second")
BUSIEST_MEMORY_LINK = _concept(
    MEMORY, "Max Bandwidth", "gpu__compute_memory_request_throughput" + ELAPSED
)
L1_HIT_RATE = _concept(MEMORY, "L1 hit rate", "l1tex__t_sector_hit_rate.pct")
L2_HIT_RATE = _concept(MEMORY, "L2 hit rate", "lts__t_sector_hit_rate.pct")
L2_READ_HIT_RATE = _concept(MEMORY_TABLES, "L2 read hit rate", "lts__t_sector_op_read_hit_rate.pct")
SPILLS = _concept(
    MEMORY,
    "register spills",
    "derived__local_spilling_requests",
    "sass__inst_executed_register_spilling_mem_local",
)
DRAM_READ_BYTES = _concept(
    MEMORY_TABLES, "DRAM bytes read", "dram__bytes_read.sum", "dram__bytes_op_read.sum"
)
DRAM_WRITE_BYTES = _concept(
    MEMORY_TABLES, "DRAM bytes written", "dram__bytes_write.sum", "dram__bytes_op_write.sum"
)
SYSTEM_MEMORY_FILLS = _concept(
    MEMORY_TABLES, "fills from system memory", "lts__d_sectors_fill_sysmem.sum.per_second"
)
SYSTEM_MEMORY_FILLED = _concept(
    MEMORY_CHART, "sectors filled from system memory", "lts__d_sectors_fill_sysmem.sum"
)
SYSTEM_MEMORY_MISSES = _concept(
    MEMORY_CHART,
    "L2 misses in system memory",
    "lts__t_sectors_aperture_sysmem_lookup_miss.sum",
    "lts__t_sectors_srcunit_tex_aperture_sysmem_lookup_miss.sum",
    "lts__t_sectors_lookup_miss.sum",
)
L2_SECTORS_WRITTEN = _concept(
    MEMORY_TABLES,
    "L2 sectors written",
    "lts__t_sectors_op_write.sum",
    "lts__t_sectors_srcunit_tex_op_write.sum",
)
L2_SECTORS_FROM_L1 = _concept(MEMORY_TABLES, "L2 sectors", "lts__t_sectors_srcunit_tex.sum")
BYTES_FROM_L2 = _concept(MEMORY_TABLES, "bytes from L2 to L1", "l1tex__m_xbar2l1tex_read_bytes.sum")
LOCAL_MISSES = _concept(
    MEMORY_TABLES, "local load misses", "l1tex__t_sectors_pipe_lsu_mem_local_op_ld_lookup_miss.sum"
)
SHARED_CONFLICTS = _concept(
    MEMORY_TABLES, "bank conflicts", "l1tex__data_bank_conflicts_pipe_lsu_mem_shared.sum"
)
SHARED_PIPE_WAVEFRONTS = _concept(
    MEMORY_TABLES, "shared wavefronts", "l1tex__data_pipe_lsu_wavefronts_mem_shared.sum"
)
SHARED_ATOMICS = _concept(MEMORY_TABLES, "shared atomics", "smsp__inst_executed_op_shared_atom.sum")
SHARED_ATOMIC_LOAD = _concept(
    MEMORY_TABLES,
    "L1 load of shared atomics",
    "l1tex__data_pipe_lsu_wavefronts_mem_shared_op_atom.sum.pct_of_peak_sustained_elapsed",
)
TMA_LOADS = _concept(MEMORY_TABLES, "TMA loads", "smsp__inst_executed_op_tma_ld.sum")
TMA_BYTES = {
    kind: _concept(MEMORY_TABLES, f"bytes of TMA {kind}s", f"l1tex__m_{name}.sum")
    for kind, name in (
        ("load", "xbar2l1tex_read_bytes_mem_global_op_tma_ld"),
        ("store", "l1tex2xbar_write_bytes_mem_global_op_tma_st"),
        ("atomic", "l1tex2xbar_write_bytes_mem_global_op_tma_red"),
    )
}
# Blackwell has a cache of its own, SYSLTS, for the memory of the host and of other GPUs.
REMOTE_SECTORS = {
    owner: _concept(
        MEMORY_TABLES,
        f"sectors in {owner} memory",
        *(
            f"{cache}__t_sectors{source}_aperture_{aperture}{misses}.sum"
            for cache in ("syslts", "lts")
            for source in ("_srcunit_tex", "")
            for misses in ("_lookup_miss", "")
        ),
    )
    for owner, aperture in (("host", "sysmem"), ("peer", "peer"))
}

Quantity = Literal["sectors", "requests"]
Space = Literal["global", "local"]
Access = Literal["ld", "st", "red", "atom"]


def l1_traffic(what: Quantity, space: Space, access: Access) -> Concept:
    name = f"l1tex__t_{what}_pipe_lsu_mem_{space}_op_{access}.sum"
    return _concept(MEMORY_TABLES, f"{space} {access} {what}", name)


def bytes_per_sector(access: Access) -> Concept:
    name = f"smsp__sass_average_data_bytes_per_sector_mem_global_op_{access}"
    return _concept(MEMORY_TABLES, "bytes used per sector", f"{name}.ratio")


def shared_by_access(what: Literal["bank_conflicts", "wavefronts"], access: Access) -> Concept:
    stem = "bank_conflicts_pipe_lsu" if what == "bank_conflicts" else "pipe_lsu_wavefronts"
    return _concept(
        MEMORY_TABLES, f"shared {what}", f"l1tex__data_{stem}_mem_shared_op_{access}.sum"
    )


# The later names are those of versions before 2021.
GLOBAL_SECTORS = _concept(
    SOURCE_COUNTERS,
    "global sectors",
    "memory_l2_theoretical_sectors_global",
    "memory_l2_sectors_global",
    "memory_l2_transactions_global",
)
IDEAL_SECTORS = _concept(
    SOURCE_COUNTERS,
    "ideal global sectors",
    "memory_l2_theoretical_sectors_global_ideal",
    "memory_l2_sectors_global_ideal",
)
EXCESS_SECTORS = _concept(
    SOURCE_COUNTERS,
    "excess sectors",
    "derived__memory_l2_theoretical_sectors_global_excessive",
    "derived__memory_l2_sectors_global_excessive",
)
LOCAL_SECTORS = _concept(
    SOURCE_COUNTERS,
    "local sectors",
    "memory_l2_theoretical_sectors_local",
    "memory_l2_sectors_local",
    "memory_l2_transactions_local",
)
TAG_REQUESTS = _concept(SOURCE_COUNTERS, "L1 tag requests", "memory_l1_tag_requests_global")
SHARED_WAVEFRONTS = _concept(
    SOURCE_COUNTERS,
    "shared wavefronts",
    "memory_l1_wavefronts_shared",
    "memory_l1_sectors_shared",
    "memory_shared_transactions",
)
IDEAL_WAVEFRONTS = _concept(
    SOURCE_COUNTERS,
    "ideal shared wavefronts",
    "memory_l1_wavefronts_shared_ideal",
    "memory_l1_sectors_shared_ideal",
)
EXCESS_WAVEFRONTS = _concept(
    SOURCE_COUNTERS,
    "excess wavefronts",
    "derived__memory_l1_wavefronts_shared_excessive",
    "derived__memory_l1_sectors_shared_excessive",
)
EXECUTED = _concept(SOURCE_COUNTERS, "warp instructions", "inst_executed")
THREADS_ON = _concept(SOURCE_COUNTERS, "thread instructions", "thread_inst_executed_true")
DIVERGENT = _concept(
    SOURCE_COUNTERS, "divergent branches", "smsp__branch_targets_threads_divergent"
)
PC_SAMPLES = _concept(SOURCE_COUNTERS, "PC samples", "smsp__pcsamp_sample_count")

ISSUE_RATE = _concept(
    SCHEDULER,
    "issue rate",
    "smsp__issue_active" + ACTIVE,
    "sm__inst_issued" + ACTIVE,
    "sm__issue_active" + ELAPSED,
)
CYCLES_PER_ISSUE = _concept(
    WARP_STATES,
    "warp cycles per instruction",
    "smsp__average_warp_latency_per_inst_issued.ratio",
    "smsp__average_warps_active_per_issue_active.ratio",
    "smsp__average_warps_active_per_inst_executed.ratio",
)
ACTIVE_THREADS = _concept(
    WARP_STATES, "active threads per warp", "smsp__thread_inst_executed_per_inst_executed.ratio"
)
LANES_ON = _concept(
    WARP_STATES,
    "threads per warp not predicated off",
    "smsp__thread_inst_executed_pred_on_per_inst_executed.ratio",
)


def stall(reason: str) -> Concept:
    name = f"smsp__average_warps_issue_stalled_{reason}_per_issue_active.ratio"
    return _concept(WARP_STATES, f"{reason} stalls", name)


def sampled_stall(reason: str) -> Concept:
    spelling = "no_instructions" if reason == "no_instruction" else reason
    return _concept(
        SOURCE_COUNTERS, f"{reason} samples", f"smsp__pcsamp_warps_issue_stalled_{spelling}"
    )


WARP_INSTRUCTIONS = _concept(
    INSTRUCTIONS, "instructions", "smsp__inst_executed.sum", "inst_executed"
)
OPCODES = _concept(INSTRUCTIONS, "opcode mix", "sass__inst_executed_per_opcode")

DRAM_PEAK_PER_CYCLE = _concept(ROOFLINE, "DRAM peak", "dram__bytes.sum.peak_sustained")


def operations_per_cycle(opcode: str) -> Concept:
    name = f"smsp__sass_thread_inst_executed_op_{opcode}_pred_on.sum.per_cycle_elapsed"
    return _concept(ROOFLINE, f"{opcode} rate", name)


def peak_per_cycle(opcode: str) -> Concept:
    name = f"sm__sass_thread_inst_executed_op_{opcode}_pred_on.sum.peak_sustained"
    return _concept(ROOFLINE, f"{opcode} peak", name)


def device(attribute: str) -> Concept:
    return _concept(LAUNCH_STATS, attribute.replace("_", " "), f"device__attribute_{attribute}")


REPLAY_PASSES = _concept(SPEED_OF_LIGHT, "replay passes", "profiler__replayer_passes")
ACCESSIBLE_BYTES = _concept(
    SPEED_OF_LIGHT, "device memory allocated", "profiler__replayer_bytes_mem_accessible.max"
)

# Parts of names that differ between chips for the same counter.
CHIP_SPELLINGS = (
    ("dram__bytes_", "dram__bytes_op_"),
    ("dram__sectors_", "dram__sectors_op_"),
    ("tensor_op_", "tensor_subpipe_"),
    ("dram__throughput", "gpu__dram_throughput"),
    ("stalled_no_instruction_", "stalled_no_instructions_"),
)

Unit = Literal["dram", "link", "l2", "l1", "tensor", "tmem", "fp64", "math", "issue"]


class Path(Enum):
    """A part of a unit. A fix relieves some paths and leaves the others."""

    __hash__ = object.__hash__  # an enum's own is slow

    DRAM = auto()
    L2 = auto()
    L2_ATOMIC = auto()
    HOT_SLICE = auto()
    REMOTE = auto()
    L1_TO_L2 = auto()
    L1_DATA = auto()
    L1_REQUESTS = auto()
    MIO = auto()
    TEXTURE = auto()
    TENSOR = auto()
    TENSOR_MEMORY = auto()
    FP64 = auto()
    XU = auto()
    FMA = auto()
    ALU = auto()
    CONTROL = auto()
    ISSUE = auto()


SHARED_BY_SMS = (Path.DRAM, Path.L2, Path.L2_ATOMIC, Path.HOT_SLICE, Path.REMOTE)


class Counter(Struct, frozen=True):
    """One of the counters behind Memory % or Compute %."""

    stem: str
    unit: Unit
    path: Path
    meaning: str


def _counters(unit: Unit, path: Path, meaning: str, stems: str) -> list[Counter]:
    return [Counter(stem, unit, path, meaning) for stem in stems.split()]


# Totals come after their parts: they stand in where an export has nothing finer.
COUNTERS = (
    *_counters(
        "dram",
        Path.DRAM,
        "DRAM bandwidth",
        "gpu__dram_throughput dram__throughput dram__cycles_active fbpa__dram_sectors",
    ),
    *_counters("dram", Path.DRAM, "the DRAM controllers", "fbpa__throughput"),
    *_counters(
        "link",
        Path.REMOTE,
        "traffic to memory outside the GPU",
        """lts__d_sectors_fill_sysmem
        syslts__t_sectors syslts__t_tag_requests syslts__d_sectors syslts__d_sectors_fill_sysmem
        syslts__syslts2xbar_cycles_active syslts__xbar2syslts_cycles_active
        syslts__d_atomic_input_cycles_active""",
    ),
    *_counters("l2", Path.L2_ATOMIC, "L2's atomic unit", "lts__d_atomic_input_cycles_active"),
    *_counters(
        "l2",
        Path.L2,
        "L2 bandwidth",
        """lts__t_sectors lts__t_tag_requests lts__d_sectors lts__d_sectors_fill_device
        lts__d_decomp_input_sectors lts__lts2xbar_cycles_active
        lts__xbar2lts_cycles_active lts__ltcfabric2lts_cycles_active
        lts__lts2ltcfabric_cycles_active lts__throughput""",
    ),
    *_counters(
        "l1",
        Path.L1_TO_L2,
        "the link between L1 and L2",
        """l1tex__m_l1tex2xbar_req_cycles_active l1tex__m_xbar2l1tex_read_sectors
        l1tex__m_xbar2l1tex_read_sectors_mem_dshared""",
    ),
    *_counters(
        "l1",
        Path.L1_DATA,
        "the L1 and shared-memory data path",
        """l1tex__data_pipe_lsu_wavefronts l1tex__data_bank_reads l1tex__data_bank_writes
        l1tex__lsu_writeback_active l1tex__tmain_requests""",
    ),
    *_counters(
        "l1",
        Path.L1_REQUESTS,
        "the load/store instruction path",
        "sm__inst_executed_pipe_lsu l1tex__lsuin_requests",
    ),
    *_counters(
        "l1",
        Path.MIO,
        "the memory instruction queues",
        """sm__mio_inst_issued sm__mio_pq_read_cycles_active sm__mio_pq_write_cycles_active
        sm__mio2rf_writeback_active sm__pipe_tma_cycles_active""",
    ),
    *_counters(
        "l1",
        Path.TEXTURE,
        "the texture path",
        """l1tex__data_pipe_tex_wavefronts l1tex__f_wavefronts l1tex__tex_writeback_active
        l1tex__texin_sm2tex_req_cycles_active sm__inst_executed_pipe_tex""",
    ),
    *_counters("l1", Path.L1_DATA, "the L1 and shared-memory path", "l1tex__throughput"),
    *_counters(
        "tensor",
        Path.TENSOR,
        "the tensor cores",
        """sm__pipe_tensor_cycles_active sm__pipe_tensor_op_hmma_cycles_active
        sm__pipe_tensor_op_imma_cycles_active sm__pipe_tensor_op_dmma_cycles_active
        sm__pipe_tensor_subpipe_hmma_cycles_active sm__pipe_tensor_subpipe_imma_cycles_active
        sm__pipe_tensor_cycles_active_v2
        sm__pipe_tensor_type_hmma_hgmma_qgmma_imma_igmma_bmma_bgmma_cycles_active""",
    ),
    *_counters(
        "tmem",
        Path.TENSOR_MEMORY,
        "the pipe that issues `tcgen05` work",
        "sm__pipe_tc_cycles_active",
    ),
    *_counters("tmem", Path.TENSOR_MEMORY, "tensor memory", "sm__mem_tensor_cycles_active"),
    *_counters(
        "fp64",
        Path.FP64,
        "the FP64 pipe",
        "sm__pipe_fp64_cycles_active sm__inst_executed_pipe_fp64",
    ),
    *_counters(
        "math",
        Path.XU,
        "the special-function (XU) pipe",
        "sm__inst_executed_pipe_xu sm__pipe_xu_cycles_active",
    ),
    *_counters(
        "math",
        Path.FMA,
        "the FMA pipe (FP32, FP16 and integer multiplies)",
        """sm__pipe_fma_cycles_active sm__pipe_fmaheavy_cycles_active sm__inst_executed_pipe_fp16
        sm__pipe_fp16_cycles_active""",
    ),
    *_counters(
        "math",
        Path.ALU,
        "the integer and logic (ALU) pipe",
        "sm__pipe_alu_cycles_active sm__pipe_aluheavy_cycles_active",
    ),
    *_counters(
        "math",
        Path.CONTROL,
        "the indexed-constant and branch-address (ADU) path",
        "sm__inst_executed_pipe_adu idc__request_cycles_active",
    ),
    *_counters(
        "math", Path.CONTROL, "the branch (CBU) pipe", "sm__inst_executed_pipe_cbu_pred_on_any"
    ),
    *_counters("math", Path.CONTROL, "the uniform pipe", "sm__inst_executed_pipe_uniform"),
    *_counters(
        "issue",
        Path.ISSUE,
        "instruction issue",
        "sm__issue_active sm__inst_executed sm__inst_issued smsp__issue_active",
    ),
)
# FP64 and tensor work share this pipe. It has nothing to do with shared memory.
SHARED_PIPE = "sm__pipe_shared_cycles_active"
