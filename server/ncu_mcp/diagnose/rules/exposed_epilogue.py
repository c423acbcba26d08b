from ncu_mcp.account.account import Account
from ncu_mcp.account.entry import Entry
from ncu_mcp.account.measures import Blamed
from ncu_mcp.account.utilisation import blocks_per_sm
from ncu_mcp.account.waits.phases import phase_of
from ncu_mcp.diagnose.rules.base import Found, Inquiry, Outcome, percent, rule
from ncu_mcp.diagnose.toolchains.base import Edit
from ncu_mcp.perf.change import Change
from ncu_mcp.report import metrics as m
from ncu_mcp.report.metrics import Path

# Storing a tile takes some time in any kernel, and half of a smaller share wouldn't gain 5%.
_LEAST_SHARE = 0.1
# Wide stores shorten it by about half, and so does a second warpgroup that shares the work.
_LEFT = 0.5


def _epilogue(account: Account) -> list[Entry]:
    layout = account.layout
    # Where the maths warp only waits, the lines to edit are those of the warps that it waits for.
    results = account.users(account.where(lambda entry: entry.operation.opcode == "LDTM"))
    return [
        entry
        for entry in layout.regions
        if entry not in account.bystanders
        and (
            entry in results or (phase_of(layout, entry) == "epilogue" and entry.role != "waiting")
        )
    ]


@rule(
    "exposed-epilogue",
    "rewrite",
    Edit.EPILOGUE,
    blames=(Blamed("samples in the epilogue", among=_epilogue),),
)
def exposed_epilogue(inquiry: Inquiry) -> Outcome:
    """The tensor cores idle while a block scales and stores its results.

    It fires when an SM holds one block, so that nothing else can run meanwhile, and the epilogue
    keeps the tensor cores idle for 10% of the time. The gain is for hiding half of it.
    """
    account, profile = inquiry.account, inquiry.profile
    inquiry.need(m.PC_SAMPLES)
    share = sum(profile.exposed.values())
    if share < _LEAST_SHARE:
        return None
    has_next_tile = (blocks_per_sm(profile.launch) or 0) > 1 or any(
        entry in account.layout.nest for entry in profile.exposed
    )
    stores = [entry for entry in _epilogue(account) if entry.kind == "store"]
    is_narrow = any(not e.operation.is_bulk_copy and e.width < m.WIDEST_ACCESS for e in stores)
    return Found(
        summary=f"the epilogue, after the main loop, takes {share:.0%} of the time, and the SM has "
        "no other block that could use the tensor cores meanwhile",
        evidence=inquiry.cite(Path.TENSOR, m.PC_SAMPLES, m.THEORETICAL_OCCUPANCY),
        severity=percent("exposed epilogue", share, "tensor idle time x the epilogue's part of it"),
        fix=" ".join(filter(None, (_shorten(account, is_narrow), _hide(account) * has_next_tile))),
        note="The figure is for halving it.",
        change=Change(epilogue=_LEFT),
        confidence="high" if has_next_tile else "medium",
    )


def _shorten(account: Account, is_narrow: bool) -> str:
    epilogue = _epilogue(account)
    loading = account.share_of_time(entry for entry in epilogue if entry.kind == "load")
    if is_narrow and loading > account.share_of_time(epilogue) / 2:
        return (
            "Most of it waits for its own loads, such as C's old values. Issue those early and "
            "16 bytes at a time, and write the tile through shared memory with 16-byte stores."
        )
    if not is_narrow:
        return (
            "Shorten it: load what it needs before the main loop ends, and do less for each output."
        )
    has_tma = any(entry.operation.is_bulk_copy for entry in account.entries)
    return (
        "Shorten it: stage the tile in shared memory, and write it with 16-byte stores"
        f"{' or a TMA store' * has_tma}."
    )


def _hide(account: Account) -> str:
    if any(entry.operation.is_in_tensor_memory for entry in account.entries):
        return (
            "Or overlap it: loop over tiles with two accumulators in tensor memory, so that other "
            "warps store one while the next is computed."
        )
    if any(entry.operation.is_async_maths for entry in account.entries):
        return (
            "Or overlap it: loop over tiles with two consumer warpgroups, so that one stores while "
            "the other multiplies."
        )
    return "Or overlap it: use a smaller tile or fewer stages, so that two blocks share an SM."
