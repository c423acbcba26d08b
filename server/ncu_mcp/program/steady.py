"""Tell a program's work from its start-up, which happens once however long the program runs."""

import numpy as np
from msgspec import Struct

from ncu_mcp.program.families import ELEMENTWISE, family_of
from ncu_mcp.program.steps import Phase, find_phases
from ncu_mcp.program.table import Floats, Mask, Table
from ncu_mcp.program.tuning import Tuning

# A script makes a few tensors with a library's kernels before it calls the one that it is about.
_FEW_BEFORE_OWN_KERNEL, _FEW_BEFORE_LIBRARY_CALL = 9, 3
_MOST_TO_PREPARE = 50  # times the work that follows
_MINOR_PHASE, _SHORT_PHASE = 0.03, 0.25  # of the main one
_WARM_UP_STEPS = 3
_BRIEF = 0.25  # of a phase
# The more often a step repeats, the surer it is that the program is run for its steps.
_START_UP_PER_STEP, _MOST_START_UP = 0.5, 20
_LEAST_OF_A_SURVEY = 0.1  # of its launches


class Steady(Struct, frozen=True, eq=False):
    counted: Mask  # the launches that are the program's work
    phases: list[Phase]  # the main one first


def find_steady(table: Table, tuning: Tuning, *, is_cut: bool) -> Steady:
    live = ~tuning.trials & ~_prepares_data(table)[table.kernel]
    if not live.any():
        live = ~tuning.trials
    found = find_phases(table, live)
    if preparing := [p for p in found if _only_prepares(table, p, found)]:
        for early in preparing:
            live &= ~_prepared_by(table, early, found)
        found = find_phases(table, live)
    phases = [p for p in found if not any(_warms_up(table, p, later) for later in found)]
    phases = [p for p in phases if p.length_ns >= _MINOR_PHASE * phases[0].length_ns]
    is_cut_survey = is_cut and not table.has_clock
    if is_cut_survey:  # then only the work that was still going on can be the steady work
        phases = [p for p in found if _is_going_on(table, p) and not tuning.unsettled][:1]
    if not phases:
        return Steady(live, [])
    main = phases[0]
    began = main.start[0] - main.step_ns
    goes_on = table.by_kernel(live & (table.start >= main.start[0])) > 0
    is_early_library = (table.is_library & ~goes_on)[table.kernel]
    phases = [
        phase
        for phase in phases
        if phase.length_ns >= _SHORT_PHASE * main.length_ns
        or not is_early_library[live & phase.holds(table.start)].all()
    ]
    repeats = live & np.any([_belongs_to(table, phase) for phase in phases], axis=0)
    # A lone thread does no work worth the name: it waits, and under `ncu` until it times out.
    others = live & ~repeats & (table.threads > 1)
    is_early = table.start < np.where(goes_on[table.kernel], began, main.start[0])
    allowed = min(_START_UP_PER_STEP * main.steps, _MOST_START_UP) * table.time[repeats].sum()
    is_minor = (table.by_kernel(table.time * (others & is_early)) <= allowed)[table.kernel]
    once = others & ~(is_early & (is_minor | (is_early_library & is_cut_survey)))
    gpus = len(np.unique(table.gpu[repeats]))
    if table.time[once].sum() / gpus > sum(phase.length_ns for phase in phases):
        return Steady(others | repeats, [])  # the loops are a small part of the work
    return Steady(once | repeats, phases)


def _prepares_data(table: Table) -> Mask:
    """By kernel: a library's few launches before the first that the user could be asking about."""
    is_elementwise = np.array([family_of(info) is ELEMENTWISE for info in table.kernels])
    counts, times = table.by_kernel(table.count), table.by_kernel(table.time)
    prepares = np.zeros(len(counts), np.bool_)
    for kind, few in (
        (table.is_library, _FEW_BEFORE_OWN_KERNEL),
        (table.is_library & is_elementwise, _FEW_BEFORE_LIBRARY_CALL),
    ):
        if not kind.all():
            first = table.start[~kind[table.kernel]].min()
            is_before = _last_starts(table) < first if table.has_order else is_elementwise
            is_small = times <= _MOST_TO_PREPARE * times[~kind].sum()
            early = kind & is_before & (counts <= few) & is_small
            # Many different calls are the script's work, whatever follows them.
            is_work = np.count_nonzero(early & ~is_elementwise) > few
            prepares |= early & is_elementwise if is_work else early
    return prepares


def makes_tensors(table: Table, phase: Phase) -> bool:
    """A framework fills or converts a model's tensors one after another, with a kernel or two."""
    kernels = np.unique(table.kernel[phase.holds(table.start)]).tolist()
    return len(kernels) <= 2 and all(family_of(table.kernels[k]) is ELEMENTWISE for k in kernels)


def _only_prepares(table: Table, phase: Phase, phases: list[Phase]) -> bool:
    """Whether it makes tensors or tries candidates, for steady work that comes later."""
    later = [
        its
        for its in phases
        if its.start[0] >= phase.end[-1] and not (makes_tensors(table, its) or _tries(table, its))
    ]
    if phase.work.sum() > _MOST_TO_PREPARE * sum(its.work.sum() for its in later):
        return False
    if not _tries(table, phase):
        return makes_tensors(table, phase)
    # A sweep of sizes also moves on, but it neither compiles nor comes back to what it tried.
    variants = [set(table.variant[its.holds(table.start)].tolist()) for its in (phase, *later)]
    compiles = (phase.end - phase.start).sum() > 2 * phase.work.sum()
    return bool(compiles or any(variants[0] & its for its in variants[1:]))


def _prepared_by(table: Table, phase: Phase, phases: list[Phase]) -> Mask:
    """The launches of its kernels, up to where the work begins that may use them too."""
    work = next(its for its in phases if its.start[0] >= phase.end[-1])
    has_kernel = table.by_kernel(phase.holds(table.start)) > 0
    until = min(phase.end[-1] + phase.step_ns, work.start[0])
    return np.asarray(has_kernel[table.kernel] & (table.start < until))


def _tries(table: Table, phase: Phase) -> bool:
    """Whether many of its launches are of variants that each run a few times, and then give way."""
    variants = table.variant[phase.holds(table.start) & (table.gpu == phase.gpu)]
    _, first, counts = np.unique(variants, return_index=True, return_counts=True)
    last = len(variants) - 1 - np.unique(variants[::-1], return_index=True)[1]
    is_brief = (counts > 1) & (last - first < _BRIEF * len(variants))
    return bool(counts[is_brief].sum() >= _BRIEF * len(variants))


def _warms_up(table: Table, phase: Phase, later: Phase) -> bool:
    """A first step is slow, as it loads and tunes, and its layers can look like steps."""
    is_within_reach = phase.steps * phase.launches <= _WARM_UP_STEPS * later.launches
    if not (phase.start[0] < later.start[0] and is_within_reach):
        return False
    own, others = (table.by_kernel(its.holds(table.start)) > 0 for its in (phase, later))
    return bool((own & others).any() and phase.work.sum() < later.work.sum())


def _last_starts(table: Table) -> Floats:
    last = np.full(len(table.kernels), -np.inf)
    np.maximum.at(last, table.kernel, table.start)
    return last


def _belongs_to(table: Table, phase: Phase) -> Mask:
    """With the parts of a step that come before its first anchor and after its last."""
    has_kernel = table.by_kernel(phase.holds(table.start)) > 0
    is_during = table.start >= phase.start[0] - phase.step_ns
    is_during &= table.start < phase.end[-1] + phase.step_ns
    return np.asarray(has_kernel[table.kernel] & is_during)


def _is_going_on(table: Table, phase: Phase) -> bool:
    own = table.gpu == phase.gpu
    left = np.count_nonzero(own & (table.start >= phase.end[-1]))
    is_long = phase.steps * phase.launches >= _LEAST_OF_A_SURVEY * np.count_nonzero(own)
    return bool(left <= 2 * phase.launches and is_long)
