"""The changes that a capture suggests, in the order of what each would save the program."""

from collections.abc import Iterator, Mapping

from ncu_mcp.program.program import Program, Ranked
from ncu_mcp.results.diagnosis import Diagnosis
from ncu_mcp.results.program import Change, ProgramSummary

_LEAST_SAVING, _LEAST_GROUP = 0.005, 0.05  # of the program's time
# For the order alone: a change without an estimate is taken to save this much of its bound.
_OF_THE_BOUND = 0.5


def list_changes(
    program: Program, summary: ProgramSummary, diagnoses: Mapping[Ranked, Diagnosis]
) -> list[Change]:
    changes = [*_of_kernels(program, diagnoses), *_of_groups(summary)]
    return sorted(changes, key=lambda its: -its.saves * (_OF_THE_BOUND if its.is_bound else 1))


def _of_kernels(program: Program, diagnoses: Mapping[Ranked, Diagnosis]) -> Iterator[Change]:
    for kernel, diagnosis in diagnoses.items():
        for finding in diagnosis.findings[:1]:
            speedup = None if finding.speedup.per_unit_of_work else finding.speedup.expected
            saves = program.saving(kernel, speedup or float("inf"))
            if saves >= _LEAST_SAVING:
                yield Change(
                    target=diagnosis.kernel,
                    change=finding.change,
                    saves=round(saves, 4),
                    is_bound=speedup is None,
                    launch=diagnosis.launch,
                    finding=finding.id,
                    kernel_speedup=speedup,
                    line=next(iter(finding.lines), None),
                )


def _of_groups(summary: ProgramSummary) -> Iterator[Change]:
    for group in summary.groups:
        if group.cure and group.share >= _LEAST_GROUP:
            yield Change(target=group.name, change=group.cure, saves=group.share, is_bound=True)
