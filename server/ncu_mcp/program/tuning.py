"""Recognise an autotuner: it tries a kernel's variants in turn, and goes on with one of them."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from msgspec import Struct

from ncu_mcp.program.kernels import WARM_UP_EXCESS
from ncu_mcp.program.table import Ints, Mask, Table, split_by
from ncu_mcp.report.model import UNNAMED_KERNEL

# Two variants that each run once are as likely to be two sizes of a problem.
_SEVERAL = 3
# A stage of a reduction leaves one value for each block, so at most one in a warp's threads.
_STAGE_SHRINKS = 32
_MOST_CANDIDATES = 2000
_FEWEST_TIMINGS = 3
_MOSTLY = 0.9


class Tuning(Struct, frozen=True, eq=False):
    trials: Mask  # the launches that were only there to be timed, or to clear a cache for those
    kernels: set[int] = set()
    # The fastest variant, where the program was not seen to choose it.
    fastest: dict[int, int] = {}
    unsettled: set[int] = set()  # kernels that were still being tried


def find_tuning(table: Table) -> Tuning:
    tuning = Tuning(np.zeros(len(table), np.bool_))
    if table.has_order:
        for own in split_by(table.process).values():
            for trials, timed in _timing_loops(table, own):
                tuning.trials[trials] = True
                tuning.kernels.update(timed)
            for kernel, places in split_by(table.kernel[own]).items():
                _note_series(table, kernel, own[places], tuning)
    return tuning


def _timing_loops(table: Table, own: Ints) -> Iterator[tuple[Ints, list[int]]]:
    """A benchmark clears the cache with another kernel before each launch, and work doesn't."""
    firsts = np.flatnonzero(np.diff(table.variant[own], prepend=-1))
    runs, stops = table.variant[own[firsts]], np.append(firsts[1:], len(own))
    is_between = np.zeros(len(runs), np.bool_)
    is_between[1:-1] = runs[:-2] == runs[2:]
    counts, between = np.bincount(runs), np.bincount(runs, is_between)
    for clearing in np.flatnonzero(between >= np.maximum(2 * _FEWEST_TIMINGS, counts / 2)):
        places = np.flatnonzero(runs[:-1] == clearing)
        followers = runs[places + 1]
        timed = np.flatnonzero(np.bincount(runs[places[is_between[places]] + 1]) >= _FEWEST_TIMINGS)
        # Each candidate has its turn and gives way, unlike the kernels of a step.
        takes_turns = np.count_nonzero(np.diff(followers)) < len(places) / _FEWEST_TIMINGS
        if len(timed) < 2 or not takes_turns or np.isin(followers, timed).mean() < _MOSTLY:
            continue
        end = stops[places[-1]]
        afterwards = np.bincount(table.variant[own[end + 1 :]], minlength=len(counts))
        if afterwards[timed].max() > 1 and not afterwards[clearing]:
            before = own[: end + 1]
            trials = before[np.isin(table.variant[before], [clearing, *timed])]
            yield (
                trials,
                np.unique(table.kernel[trials[table.variant[trials] != clearing]]).tolist(),
            )


def _note_series(table: Table, kernel: int, launches: Ints, tuning: Tuning) -> None:
    """Variants with different blocks or builds, each of which has one turn in a round."""
    variants = table.variant[launches]
    firsts = np.flatnonzero(np.diff(variants, prepend=-1))
    if not 1 < len(firsts) <= _MOST_CANDIDATES or table.kernels[kernel].kernel == UNNAMED_KERNEL:
        return
    *tried, chosen = variants[firsts].tolist()
    *repeats, stay = np.diff(firsts, append=len(launches)).tolist()
    infos = [table.info(position) for position in launches[firsts]]
    blocks = len({info.block for info in infos})
    # With one grid and block, only another build makes another variant.
    is_rebuilt = len({(info.grid, info.block) for info in infos}) < len({*tried, chosen})
    threads = table.threads[launches[firsts]]
    is_a_stage = threads[-1] * _STAGE_SHRINKS <= threads.max() < np.inf
    is_repeated = len(set(tried)) < len(tried)
    if (is_repeated and not _in_rounds(tried, launches)) or not (blocks > 1 or is_rebuilt):
        return
    times = {
        variant: float(np.median(table.duration[launches[places]]))
        for variant, places in split_by(variants).items()
    }
    fastest = min(times, key=times.__getitem__)
    is_fast = times[chosen] <= WARM_UP_EXCESS * times[fastest]
    is_many, is_timed = len(times) >= _SEVERAL, min(repeats) > 1
    if is_repeated and not (is_fast and is_many and chosen in tried):
        return
    goes_on = chosen in tried or (is_many and stay > max(repeats))
    in_order = [times[variant] for variant in (*tried, chosen)]
    grows = all(a < b for a, b in pairwise(in_order)) and in_order[-1] > _SEVERAL * in_order[0]
    if kernel in tuning.kernels or (
        goes_on
        and not is_a_stage
        and ((is_fast and (is_many or is_timed)) or (is_many and is_timed))
    ):
        tuning.kernels.add(kernel)
        tuning.trials[launches[: firsts[-1]]] = True
        # Under `ncu`, the pauses between launches swamp the autotuner's own timings.
        if not (is_fast or table.has_clock):
            tuning.fastest[kernel] = fastest
    elif blocks >= _SEVERAL and not (goes_on or grows or _shrinks(in_order)):
        tuning.kernels.add(kernel)
        tuning.unsettled.add(kernel)
        tuning.fastest[kernel] = fastest


def _in_rounds(tried: list[int], launches: Ints) -> bool:
    """Whether the same series ran a few times over, with no other work between its launches."""
    series = list(dict.fromkeys(tried))
    rounds = len(tried) // len(series)
    is_alone = launches[-1] - launches[0] < len(launches)
    return bool(is_alone and rounds <= _SEVERAL and tried == series * rounds)


def _shrinks(times: list[float]) -> bool:
    """As the stages of a reduction do."""
    return all(a > _SEVERAL * b for a, b in pairwise(times))
