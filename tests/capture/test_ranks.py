import shutil

import pytest

from ncu_mcp.report.readers.ranks import rank_reports
from tests.capture.helpers import error_of
from tests.support import real


def folder_of(project, names):
    for name in names.split():
        (project / f"{name}.ncu-rep").touch()
    return project


@pytest.mark.parametrize(
    "names",
    [
        "r_0 r_2 r_10",
        "report0 report1",
        "job7_rank3_n2 job7_rank12_n1",
        "a100_0_x a100_1_x",
        "only",
    ],
)
def test_ranks_come_in_their_own_order(project, names):
    assert [path.stem for path in rank_reports(folder_of(project, names))] == names.split()


@pytest.mark.parametrize(
    "names",
    ["before after", "app-triage app-triage-2", "add_64 add_128", "v1 v2", "a_rank0 b_rank0"],
)
def test_unrelated_reports_are_refused_and_listed(project, names):
    message = error_of(rank_reports, folder_of(project, names))
    assert all(f"{name}.ncu-rep" in message for name in names.split())


def test_a_folder_is_one_run(session, project):
    for rank, name in ((2, "sobelFloat"), (10, "sobelDouble")):
        shutil.copy(real.report(f"nvidia:{name}.ncu-rep"), project / f"rank_{rank}.ncu-rep")
    reader = session.reports.open(str(project)).reader
    alone = session.reports.open(str(project / "rank_10.ncu-rep")).reader
    assert [(info.index, info.rank) for info in reader.report.launches] == [(0, 2), (1, 10)]
    assert reader.launch(1).metrics == alone.launch(0).metrics
    assert reader.launch(1).info == reader.report.launches[1]


def test_numbered_reports_of_different_programs_are_not_ranks(session, project):
    for number, name in enumerate(("sobelFloat", "addConstDouble")):
        shutil.copy(real.report(f"nvidia:{name}.ncu-rep"), project / f"try_{number}.ncu-rep")
    assert "no kernel in common" in error_of(session.reports.open, str(project))
