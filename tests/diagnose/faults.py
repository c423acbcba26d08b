"""For each rule, launches of our own kernels that have its fault."""

from msgspec import Struct

from ncu_mcp.report import metrics as m
from tests.support import textbook


class Fault(Struct, frozen=True):
    rule: str
    kernel: str
    words: str  # of the fix
    launch: dict  # its shape, and the units' loads
    counts: dict = {}
    shows_in_triage: bool = True

    def counted(self, architecture="sm_86"):
        return textbook.counted(
            self.kernel, architecture=architecture, **self.launch, **self.counts
        )

    def triaged(self, architecture="sm_86"):
        return textbook.triaged(self.kernel, architecture=architecture, **self.launch)


def waits(opcode, reason, samples=900):
    return {"stalls": {opcode: {reason: samples}}}


TILES = {"grid": (125, 128, 1), "block": (32, 8, 1)}
SQUARES = TILES | {"block": (16, 16, 1)}
FOR_LOADS = {"stalls": {"FADD": {"long_scoreboard": 2000}, "STG": {"long_scoreboard": 2000}}}
SERIES = {"issue": 88, "xu": 20, "fma": 50, "dram": 1}
DOUBLES = {"fp64": 88, "dram": 1, "issue": 4}
TREE = {"lsu": 90, "l1": 50, "issue": 40, "dram": 25, "grid": (200_000, 1, 1)}
STEPS = {"trips": 8, "lanes": {"@": 4}}
IDLE = dict.fromkeys(("dram", "l2", "l1", "lsu", "fma", "issue"), 0.1)
UNEVEN = {m.ACTIVE_CYCLES: 0.6e6}
ONE_BIG_BLOCK = {m.BLOCK_LIMITS["warp slots"]: 1, m.ACHIEVED_OCCUPANCY: 48.0}
MANY_REGISTERS = {m.REGISTERS: 143, m.THEORETICAL_OCCUPANCY: 100 / 6, m.ACHIEVED_OCCUPANCY: 16.0}
REREAD = {m.DRAM_READ_BYTES: 5e8, m.ACCESSIBLE_BYTES: 1e8}
ONE_MATRIX_BLOCK = {"block": (128, 1, 1), "tensor": 30, "values": {m.SHARED_DYNAMIC: 90_000}}
OVER_PCIE = {m.REMOTE_SECTORS["host"]: 9e5, m.BUSIEST_SLICE: 2.0}

FAULTS = {
    "strided stores": Fault(
        "uncoalesced-global", "transpose_direct", "in the stores",
        TILES | {"l2": 75, "l1": 40, "issue": 1},
        {"wavefronts": {"STG": 8}} | waits("EXIT", "drain"),
    ),
    "a row for each thread": Fault(
        "uncoalesced-global", "sum_row_per_thread", "in the loads",
        {"l1": 90, "lsu": 6, "issue": 5},
        {"trips": 8, "wavefronts": {"LDG": 8}} | FOR_LOADS,
    ),
    "a column of a tile": Fault(
        "shared-bank-conflicts", "transpose_conflicting", "[N][N + 1]",
        TILES | {"l1": 90, "dram": 50, "issue": 2},
        {"wavefronts": {"LDS": 32}} | waits("LDS", "mio_throttle"),
    ),
    "an indexed array": Fault(
        "local-memory", "count_in_local_array", "indexed at run time",
        {"l2": 80, "l1": 60, "dram": 30, "issue": 4},
        {"trips": 8} | waits("STL", "lg_throttle", 300),
    ),
    "double literals": Fault(
        "fp64-arithmetic", "polynomial_with_double_literals", "changes the results",
        {"fp64": 88, "dram": 10, "issue": 2}, waits("DFMA", "tex_throttle"),
    ),
    "a modulo": Fault(
        "slow-math", "sum_of_remainders", "power of two", SERIES | {"xu": 70}, {"trips": 20}
    ),
    "a division": Fault(
        "slow-math", "harmonic_series", "reciprocal", SERIES | {"xu": 40}, {"trips": 20}
    ),
    "a precise sine": Fault(
        "slow-math", "sine_series", "lowers the accuracy", SERIES, {"trips": 20}
    ),
    "a power": Fault("slow-math", "power_series", "Hoist `pow`", SERIES, {"trips": 20}),
    "a root": Fault("slow-math", "root_series", "`rsqrtf`", SERIES, {"trips": 20}),
    "a logarithm": Fault("slow-math", "logarithm_series", "`__logf`", SERIES, {"trips": 20}),
    "an exponential": Fault("slow-math", "exponential_series", "`__expf`", SERIES, {"trips": 20}),
    "a root of doubles": Fault("slow-math", "double_root_series", "`rsqrt`", DOUBLES, {"trips": 9}),
    "an exponential of doubles": Fault(
        "slow-math", "double_exponential_series", "stay in FP64", DOUBLES, {"trips": 9}
    ),
    "a division of doubles": Fault(
        "slow-math", "relax_doubles", "stay in FP64",
        {"grid": (16, 1000, 1), "fp64": 88, "dram": 30, "issue": 2}, waits("DFMA", "tex_throttle"),
    ),
    "intrinsics": Fault(
        "slow-math", "fast_sine_series", "outside the loop", {"xu": 90, "issue": 50, "dram": 1},
        {"trips": 20} | waits("MUFU", "math_pipe_throttle", 300),
    ),
    "one lane of each warp": Fault(
        "divergence", "sum_by_one_thread", "a whole warp share", {"lsu": 85, "issue": 50},
        {"trips": 8, "lanes": {"S2R": 32, "": 1}},
    ),
    "blocks of one thread": Fault(
        "divergence", "scale_words", "Blocks of 1 thread leave",
        {"block": (1, 1, 1), "grid": (4_000_000, 1, 1), "dram": 5}, {"lanes": {"": 1}},
    ),
    "one address at a third of its slice": Fault(
        "atomic-contention", "sum_by_atomics", "All threads update one address",
        IDLE | {"atomic": 0.83, "grid": (1400, 1, 1), "values": {m.BUSIEST_ATOMIC_LOAD: 33.0}},
        waits("EXIT", "drain", 9000),
    ),
    "one address at 1% of the mean": Fault(
        "atomic-contention", "sum_by_atomics", "All threads update one address",
        IDLE | {"atomic": 0.83, "grid": (1400, 1, 1), "values": {m.BUSIEST_SLICE: None}},
        waits("EXIT", "drain", 9000),
    ),
    "a histogram": Fault(
        "atomic-contention", "histogram_in_global", "in shared memory",
        {"atomic": 40, "l2": 60, "dram": 3, "issue": 4, "lsu": 3},
        {"trips": 8, "wavefronts": {"RED": 4}} | waits("RED", "lg_throttle", 2000),
    ),
    "a shared sum": Fault(
        "atomic-contention", "sum_by_shared_atomics", "`__shfl_down_sync`",
        {"l1": 85, "lsu": 70, "issue": 30}, {"trips": 16, "wavefronts": {"ATOMS": 8}},
    ),
    "four tenths of a wave": Fault(
        "small-grid", "hash_rounds", "600 blocks or more",
        {"grid": (240, 1, 1), "issue": 30}, {"trips": 20},
    ),
    "blocks that end at once": Fault(
        "tiny-blocks", "scale_vectors", "fewer blocks",
        {"grid": (830_000, 1, 1), "block": (32, 1, 1), "dram": 15, "issue": 2},
    ),
    "the same series in each row of blocks": Fault(
        "repeated-work", "sine_series", "into a table", SERIES | {"grid": (125, 128, 1)},
        {"trips": 20},
    ),
    "a wave and a tenth": Fault(
        "tail-wave", "hash_rounds", "600 or 1,200 blocks",
        {"grid": (660, 1, 1), "issue": 50, "values": UNEVEN | {m.WAVES: 1.1}}, {"trips": 20},
    ),
    "uneven blocks": Fault(
        "load-imbalance", "hash_rounds", "queue", {"issue": 50, "values": UNEVEN}, {"trips": 20}
    ),
    "a direct product": Fault(
        "low-reuse", "product_by_rows", "tiles in shared memory",
        TILES | {"lsu": 90, "l1": 50, "issue": 45, "dram": 3}, {"trips": 8},
    ),
    "one output for each thread": Fault(
        "low-reuse", "product_in_tiles", "2D tile", SQUARES | {"lsu": 92, "l1": 60, "issue": 28},
        {"trips": 8} | waits("LDS", "mio_throttle", 300),
    ),
    "multiply-adds": Fault(
        "tensor-cores-unused", "product_in_tiles", "changes the results",
        SQUARES | {"fma": 88, "issue": 88, "dram": 3}, {"trips": 8},
    ),
    "data read many times": Fault(
        "cache-thrashing", "scale_vectors", "square groups",
        {"dram": 90, "issue": 1, "values": REREAD}, FOR_LOADS,
    ),
    "one block on an SM": Fault(
        "low-occupancy", "sum_by_shuffles", "With 256 threads",
        {"block": (1024, 1, 1), "dram": 50, "issue": 5, "values": ONE_BIG_BLOCK}, FOR_LOADS,
    ),
    "143 registers": Fault(
        "low-occupancy", "hash_rounds", "blocks of 128 threads",
        {"issue": 35, "values": MANY_REGISTERS}, {"trips": 20},
    ),
    "one vector in flight": Fault(
        "load-latency", "scale_vectors", "several elements", {"dram": 50, "issue": 1}, FOR_LOADS
    ),
    "words": Fault("narrow-loads", "scale_words", "`float4`", {"dram": 62, "issue": 1}, FOR_LOADS),
    "bytes": Fault("narrow-loads", "invert_bytes", "`uint4`", {"dram": 30, "issue": 1}, FOR_LOADS),
    "asynchronous words": Fault(
        "narrow-loads", "copy_words_async", "`cp.async`",
        {"lsu": 80, "l1": 45, "dram": 40, "issue": 40}, {"trips": 8},
    ),
    "a tree": Fault("barrier-stall", "sum_by_halves", "another order", TREE, STEPS),
    "an unrolled tree": Fault("barrier-stall", "sum_by_halves_unrolled", "shuffles", TREE, STEPS),
    "a tree in global memory": Fault("barrier-stall", "sum_in_global", "shuffles", TREE, STEPS),
    "a scan": Fault("barrier-stall", "scan_by_doubling", "shuffles", TREE, STEPS),
    "a tree that fills the schedulers": Fault(
        "barrier-stall", "sum_by_halves", "shuffles",
        TREE | {"lsu": 60, "issue": 90, "grid": (500_000, 1, 1)}, STEPS,
    ),
    "waiting at a barrier": Fault(
        "barrier-stall", "sum_by_shuffles", "over all warps", {"issue": 2},
        waits("EXIT", "barrier", 2000), shows_in_triage=False,
    ),
    "clamped indices": Fault(
        "instruction-overhead", "blur_with_bounds_tests", "compile-time constants",
        TILES | {"issue": 88, "lsu": 20, "dram": 2}, {"trips": 5},
    ),
    "a slow epilogue": Fault(
        "exposed-epilogue", "gemm_async_copies", "two blocks share an SM",
        ONE_MATRIX_BLOCK, {"trips": 8} | waits("STG", "lg_throttle"), shows_in_triage=False,
    ),
    "data in the host's memory": Fault(
        "remote-memory", "scale_vectors", "cudaMemPrefetchAsync",
        {"dram": 1, "l2": 2, "l1": 1, "lsu": 1, "issue": 1, "values": OVER_PCIE}, FOR_LOADS,
    ),
    "fetches": Fault(
        "instruction-cache", "hash_rounds", "unroll less", {},
        {"trips": 20} | waits("", "no_instructions", 20), shows_in_triage=False,
    ),
}  # fmt: skip
