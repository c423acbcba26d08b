"""What the Markdown of `diagnose` says first, and what it leaves out."""

import statistics

import pytest

from ncu_mcp import api
from ncu_mcp.diagnose.sampling.pm_sampling import was_asked_for
from ncu_mcp.render.markdown.diagnosis import render_diagnose
from ncu_mcp.report.model import CaptureSettings
from tests.support import real
from tests.support.launches import launch


def test_it_opens_with_the_change_its_line_and_its_gain(session):
    diagnosis = api.diagnose(session, real.report("nvidia:transposeCoalesced.ncu-rep"))
    first = diagnosis.findings[0]
    opening = render_diagnose(diagnosis).split("## Hypothesis\n")[1].split(". ")[0]
    assert opening.startswith(first.change)
    assert f":{first.lines[0].line}`" in opening
    assert opening.endswith(f"{first.speedup.expected:.2f}x")


@pytest.mark.lengthy
def test_replies_are_short_and_give_each_listed_change_with_a_metric(session):
    sizes = []
    for name in real.corpus_files("reports"):
        diagnosis = api.diagnose(session, real.report(name))
        reply = render_diagnose(diagnosis)
        sizes.append(len(reply.encode()))
        assert all(f"`{finding.id}`" in reply for finding in diagnosis.findings), name
        assert all(finding.fix in reply for finding in diagnosis.findings[:1]), name
        assert all(finding.evidence[0].metric in reply for finding in diagnosis.findings[:2]), name
    assert statistics.median(sizes) <= 2048


def test_what_was_ruled_out_shows_only_when_nothing_was_found(session):
    def reply(name):
        return render_diagnose(api.diagnose(session, real.report(f"nvidia:{name}.ncu-rep")))

    assert "local-memory" not in reply("transposeCoalesced")
    assert "Don't look for `uncoalesced-global`" in reply("transposeNoBankConflicts")


def test_the_timeline_is_discussed_only_if_it_was_asked_for(session):
    def caveats(**arguments):
        found = api.diagnose(session, real.report("nvidia:sobelFloat.ncu-rep"), **arguments)
        return [caveat.id for caveat in found.caveats]

    assert "pm-sampling-window" not in caveats()
    assert "pm-sampling-window" in caveats(chart="timeline")


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"set": "full", "export": "pmsampling"}, False),
        ({"set": "pmsampling"}, True),
        ({"section": "SpeedOfLight,PmSampling"}, True),
        ({"metrics": "pmsampling:dram__bytes.sum"}, True),
        ({"set": "full", "pm-sampling-interval": "1000"}, True),
    ],
)
def test_a_capture_can_ask_for_the_timeline(options, expected):
    assert was_asked_for(CaptureSettings(options=options)) is expected


def test_without_the_units_loads_a_counted_defect_comes_first(session):
    path = real.report("exports/old-text-transpose-2-bank-conflicts.txt")
    assert api.diagnose(session, path).findings[0].id == "shared-bank-conflicts"


def test_a_kernel_that_is_mostly_launch_cost_is_told_to_do_more(session, save):
    path = save(launch({"gpu__time_duration.sum": 5500}, dram=52))
    diagnosis = api.diagnose(session, path)
    assert (diagnosis.limiter, diagnosis.findings) == ("latency", [])
    assert any("more work" in step for step in diagnosis.next_steps)


@pytest.mark.parametrize("name", real.SAMPLES)
def test_the_citations_of_a_reply_pass_the_check_of_claims(session, name):
    path = real.report(f"nvidia:{name}")
    checked = api.check_claims(session, path, render_diagnose(api.diagnose(session, path)))
    assert {claim.verdict for claim in checked.claims if claim.cited} == {"ok"}


def test_a_reply_cut_to_fit_says_so_even_with_one_finding(session):
    diagnosis = api.diagnose(session, real.report("nvidia:transposeCoalesced.ncu-rep"))
    brief = diagnosis.model_copy(update={"findings": diagnosis.findings[:1], "hypothesis": "Slow."})
    long = brief.model_copy(update={"hypothesis": "Slow. " * 300})
    assert "has the rest" not in render_diagnose(brief)
    assert "has the rest" in render_diagnose(long)


def test_a_page_without_bytes_or_instructions_gives_no_distance_to_a_floor(session):
    page = real.report("exports/old-text-reductions-atomic.txt")
    assert "floor" not in api.diagnose(session, page, launch=1).hypothesis
