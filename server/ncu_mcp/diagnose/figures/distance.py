"""How far a launch is from its floor, and the bytes that it moves against those that it needs."""

from msgspec import Struct

from ncu_mcp.diagnose.gains import has_figures
from ncu_mcp.diagnose.limiter import is_whole_graph
from ncu_mcp.diagnose.profile import Profile
from ncu_mcp.gpu.peaks import FloorKind
from ncu_mcp.report import metrics as m
from ncu_mcp.results.base import LineRef
from ncu_mcp.results.diagnosis import Bytes, Floor

# The best kernels come this close to a floor.
DONE = 1.1


class Distance(Struct, frozen=True):
    kind: FloorKind  # of the floor that holds while the precision stays
    ns: float
    factor: float  # the duration over that floor
    with_rounding: float  # the same, if the tensor cores may round the inputs
    is_bound: bool  # the accesses are unknown, so it may need more bytes than the floor counts

    @property
    def is_done(self) -> bool:
        return self.factor <= DONE


def has_floors(profile: Profile) -> bool:
    is_one_kernel = not (is_whole_graph(profile.launch) or profile.limit.waits_for_peers)
    return bool(profile.duration_ns) and has_figures(profile) and is_one_kernel


def list_floors(profile: Profile) -> list[Floor]:
    times = profile.what_if.floors.times if has_floors(profile) else {}
    most = profile.duration_ns or 0
    return [Floor(kind=kind, ns=round(min(ns, most))) for kind, ns in times.items()]


def find_distance(profile: Profile) -> Distance | None:
    if not (has_floors(profile) and profile.duration_ns):
        return None
    floors, duration = profile.what_if.floors, profile.duration_ns
    if profile.account.grade == "counters" and "memory" not in floors.times:
        return None  # neither its bytes nor its arithmetic are known
    ns = min(floors.times[floors.exact], duration)
    is_bound = not (profile.account.has_code or profile.account.has_counted_sectors)
    return Distance(floors.exact, ns, duration / ns, max(duration / floors.lowest, 1), is_bound)


def describe_bytes(profile: Profile, reread_at: LineRef | None = None) -> Bytes | None:
    account = profile.account
    distance = find_distance(profile)
    if account.needed_bytes is None or not distance or distance.is_bound:
        return None
    sectors = profile.value(m.L2_SECTORS_FROM_L1)
    requested = sum(entry.bytes for entry in account.of_kind("load", "store", "atomic"))
    return Bytes(
        needed=round(account.needed_bytes),
        dram=account.extent.dram_bytes and round(account.extent.dram_bytes),
        l2=sectors and sectors * m.SECTOR_BYTES,
        requested=round(requested) if account.grade == "counted" else None,
        reread_at=reread_at,
    )
