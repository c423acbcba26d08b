"""`goal="diagnosis"` is cheap, valid on every chip, and enough for the rules."""

import re
import subprocess

import pytest

from ncu_mcp import api
from ncu_mcp.capture.plan import goals
from ncu_mcp.capture.plan.passes import FULL_PASSES, HARDWARE_PASSES, expected_passes
from tests.benchmarks.cut_to_diagnosis import answers
from tests.support import real, thin

VERSIONS = ["2026.1", *(pytest.param(v, marks=pytest.mark.slow) for v in ("2025.3", "2023.2"))]


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.lengthy
def test_every_chip_has_every_metric(version):
    def ask(*options):
        argv = [real.nsight(version) / "ncu", "--config-file", "off", *options]
        return subprocess.run(argv, capture_output=True, text=True, check=True).stdout

    bases = ",".join({name.partition(".")[0] for name in goals.DIAGNOSIS_METRICS})
    chips = re.findall(r"\b[a-z]{2}\d\w+", ask("--list-chips"))
    assert {"tu102", "ga10b", "gh100"} <= set(chips)
    for chip in chips:
        known = ask("--query-metrics-mode", "suffix", "--metrics", bases, "--chips", chip).split()
        assert set(goals.DIAGNOSIS_METRICS) - set(known) == set(), chip


def test_it_costs_about_a_third_of_full():
    assert max(HARDWARE_PASSES["diagnosis"]) <= 11
    assert expected_passes("diagnosis") <= FULL_PASSES / 3


def test_a_further_section_adds_its_passes_up_to_those_of_full():
    tables = ["MemoryWorkloadAnalysis_Tables"]
    assert expected_passes("triage", tables) == pytest.approx(expected_passes("memory"), abs=1)
    assert expected_passes("triage", goals.KNOWN_SECTIONS) == FULL_PASSES


@pytest.mark.parametrize("name", real.SAMPLES)
def test_a_full_report_cut_down_to_it_gives_the_same_answer(session, tmp_path, name):
    whole, cut = answers(session, real.report(f"nvidia:{name}"), tmp_path)
    assert cut == whole and cut[2] is None


def test_it_is_the_capture_after_a_default_one(session, tmp_path):
    source = real.report("nvidia:transposeCoalesced.ncu-rep")
    result = api.diagnose(session, thin.cut_down(source, tmp_path / "a.ncu-rep", thin.is_triage))
    call = result.next_capture.arguments
    assert call["goal"] == "diagnosis" and not {"sections", "metrics"} & call.keys()
    plan = api.collect_profile(session, ["./app"], dry_run=True, **call)
    assert ",".join(goals.DIAGNOSIS_METRICS) in plan.argv and "--import-source" in plan.argv
