"""Launches built from a few figures, for the cases that no real report shows."""

import csv

from msgspec.structs import replace

from ncu_mcp.account.account import Account
from ncu_mcp.diagnose.profile import Profile
from ncu_mcp.report import metrics as m
from ncu_mcp.report.model import Concept, Launch, LaunchInfo, Metric
from ncu_mcp.source.ranking import CodeProfile

_COUNTERS = {
    "dram": ("gpu__dram_throughput", m.MEMORY_TOTAL),
    "l2": ("lts__t_sectors", m.MEMORY_TOTAL),
    "atomic": ("lts__d_atomic_input_cycles_active", m.MEMORY_TOTAL),
    "l1": ("l1tex__data_pipe_lsu_wavefronts", m.MEMORY_TOTAL),
    "lsu": ("sm__inst_executed_pipe_lsu", m.COMPUTE_TOTAL),
    "tensor": ("sm__pipe_tensor_cycles_active", m.COMPUTE_TOTAL),
    "fp64": ("sm__pipe_fp64_cycles_active", m.COMPUTE_TOTAL),
    "xu": ("sm__inst_executed_pipe_xu", m.COMPUTE_TOTAL),
    "fma": ("sm__pipe_fma_cycles_active", m.COMPUTE_TOTAL),
    "issue": ("sm__issue_active", m.COMPUTE_TOTAL),
}
_QUIET = {"dram": 20, "l2": 15, "l1": 15, "lsu": 10, "fma": 8, "issue": 20}
_STALLS = {"long_scoreboard": 10.0, "barrier": 10.0, "no_instruction": 1.0, "wait": 20.0}

# A 1 ms kernel that fills 100 SMs, with nothing wrong and nothing busy.
HEALTHY = {
    m.DURATION: 1e6,
    m.CLOCK: 1e9,
    m.ELAPSED_CYCLES: 1e6,
    m.ACTIVE_CYCLES: 0.99e6,
    m.BUSIEST_SM_CYCLES: 0.995e6,
    m.GRID_SIZE: 16_000,
    m.BLOCK_SIZE: 256,
    m.WAVES: 20.0,
    m.SM_COUNT: 100,
    m.REGISTERS: 32,
    m.ACHIEVED_OCCUPANCY: 90.0,
    m.THEORETICAL_OCCUPANCY: 100.0,
    m.BLOCK_LIMITS["warp slots"]: 8,
    m.BLOCK_LIMITS["registers"]: 8,
    m.BLOCK_LIMITS["shared memory"]: 16,
    m.BLOCK_LIMITS["block slots"]: 32,
    m.DRAM_READ_BYTES: 1e8,
    m.DRAM_WRITE_BYTES: 1e8,
    m.ACCESSIBLE_BYTES: 4e8,
    m.L1_HIT_RATE: 10.0,
    m.GLOBAL_SECTORS: 6e6,
    m.IDEAL_SECTORS: 6e6,
    m.LOCAL_SECTORS: 0,
    m.SHARED_WAVEFRONTS: 1e6,
    m.IDEAL_WAVEFRONTS: 1e6,
    m.l1_traffic("sectors", "global", "ld"): 4e6,
    m.l1_traffic("requests", "global", "ld"): 1e6,
    m.CYCLES_PER_ISSUE: 100.0,
    m.ACTIVE_THREADS: 32.0,
    m.operations_per_cycle("ffma"): 100.0,
    m.operations_per_cycle("fadd"): 50.0,
    m.operations_per_cycle("fmul"): 50.0,
    **{m.stall(reason): share for reason, share in _STALLS.items()},
}


def _name(key):
    return key.names[0] if isinstance(key, Concept) else key


def launch(values=None, *, gpu="NVIDIA A100", index=0, kernel="kernel", opcodes=None, **loads):
    """`loads` are percentages of peak; `values` maps concepts or names to values, None to omit."""
    figures = dict(HEALTHY)
    for unit, percent in (dict.fromkeys(_COUNTERS, 0) | _QUIET | loads).items():
        stem, total = _COUNTERS[unit]
        figures[stem + m.ELAPSED] = float(percent)
        figures[total] = max(figures.get(total, 0.0), float(percent))
    named = {_name(key): value for key, value in (figures | (values or {})).items()}
    metrics = {name: Metric(name, value) for name, value in named.items() if value is not None}
    info = LaunchInfo(
        index=index,
        kernel=kernel,
        signature=f"{kernel}(float *)",
        gpu=gpu,
        grid=(named["launch__grid_size"] or 1, 1, 1),
        block=(named["launch__block_size"] or 1, 1, 1),
        duration_ns=named["gpu__time_duration.sum"],
    )
    return Launch(info, metrics, opcodes or {})


def profile(values=None, **options):
    return Profile(launch(values, **options))


def by_line(code):
    return CodeProfile(Account(Launch(LaunchInfo(index=0, kernel="k", signature="k"), {}), code))


def without(original, names):
    kept = {name: metric for name, metric in original.metrics.items() if name not in names}
    return replace(original, metrics=kept)


def write_raw_csv(path, launches):
    """Save launches as `ncu --page raw --csv --print-units base` would."""
    names = sorted({name for one in launches for name in one.metrics})
    unit = {"gpu__time_duration.sum": "ns"}
    with path.open("w", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_ALL)
        gpu = "device__attribute_display_name"
        writer.writerow(["ID", "Kernel Name", "Block Size", "Grid Size", gpu, *names])
        writer.writerow([""] * 5 + [unit.get(name, "") for name in names])
        for position, one in enumerate(launches):
            values = [one.metrics[n].value if n in one.metrics else "n/a" for n in names]
            info = one.info
            writer.writerow([position, info.signature, info.block, info.grid, info.gpu, *values])
    return str(path)
