"""The rules, one to a file. To add one, write its file and list it here."""

from ncu_mcp.diagnose.rules.atomic_contention import atomic_contention
from ncu_mcp.diagnose.rules.barrier_stall import barrier_stall
from ncu_mcp.diagnose.rules.cache_thrashing import cache_thrashing
from ncu_mcp.diagnose.rules.divergence import divergence
from ncu_mcp.diagnose.rules.exposed_epilogue import exposed_epilogue
from ncu_mcp.diagnose.rules.fp64_arithmetic import fp64_arithmetic
from ncu_mcp.diagnose.rules.instruction_cache import instruction_cache
from ncu_mcp.diagnose.rules.instruction_overhead import instruction_overhead
from ncu_mcp.diagnose.rules.load_imbalance import load_imbalance
from ncu_mcp.diagnose.rules.load_latency import load_latency
from ncu_mcp.diagnose.rules.local_memory import local_memory
from ncu_mcp.diagnose.rules.low_occupancy import low_occupancy
from ncu_mcp.diagnose.rules.low_reuse import low_reuse
from ncu_mcp.diagnose.rules.narrow_loads import narrow_loads
from ncu_mcp.diagnose.rules.remote_memory import remote_memory
from ncu_mcp.diagnose.rules.repeated_work import repeated_work
from ncu_mcp.diagnose.rules.shared_bank_conflicts import shared_bank_conflicts
from ncu_mcp.diagnose.rules.slow_math import slow_math
from ncu_mcp.diagnose.rules.small_grid import small_grid
from ncu_mcp.diagnose.rules.tail_wave import tail_wave
from ncu_mcp.diagnose.rules.tensor_cores_unused import tensor_cores_unused
from ncu_mcp.diagnose.rules.tiny_blocks import tiny_blocks
from ncu_mcp.diagnose.rules.uncoalesced_global import uncoalesced_global

RULES = (
    uncoalesced_global,
    shared_bank_conflicts,
    local_memory,
    remote_memory,
    fp64_arithmetic,
    slow_math,
    repeated_work,
    divergence,
    atomic_contention,
    small_grid,
    tiny_blocks,
    tail_wave,
    load_imbalance,
    low_reuse,
    tensor_cores_unused,
    cache_thrashing,
    low_occupancy,
    load_latency,
    exposed_epilogue,
    narrow_loads,
    barrier_stall,
    instruction_overhead,
    instruction_cache,
)
