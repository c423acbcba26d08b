import os
import subprocess

import pytest
from msgspec.structs import replace

from ncu_mcp.capture.plan import goals
from ncu_mcp.capture.plan.suggest import suggest_capture
from ncu_mcp.nsight.ncu import NCU_ENVIRONMENT
from ncu_mcp.report.model import CaptureSettings, LaunchInfo, Report
from ncu_mcp.safe_text.privacy import HIDDEN, redact_command
from tests.capture.helpers import values
from tests.support import real


def report_of(names, **options):
    launches = tuple(
        LaunchInfo(index=i, kernel=name, signature=name) for i, name in enumerate(names)
    )
    options = {name.replace("_", "-"): value for name, value in options.items()}
    settings = CaptureSettings(options=options, program=("./app", "7"))
    return Report(format="ncu-rep", launches=launches, settings=settings)


def suggest(report, sections=(), **more):
    return suggest_capture(report, report.launches[-1], sections, "Why.", **more)


@pytest.mark.parametrize(
    ("options", "kernel", "skip"),
    [
        ({}, ["a"], ["1"]),
        ({"kernel_name": "regex:[ab]"}, ["a"], ["1"]),
        ({"launch_skip": "49"}, ["a"], ["1"]),  # after 49 launches of any kernel
        ({"launch_skip": "49", "nvtx_include": "step/"}, [], ["51"]),
        ({"launch_skip": "5", "kernel_name": "regex:[ab]"}, ["regex:[ab]"], ["7"]),
        ({"kernel_name": "regex:<16>", "kernel_name_base": "demangled"}, ["regex:<16>"], ["2"]),
        ({"kernel_id": ":7::"}, [], []),
    ],
)
def test_it_aims_at_the_same_launch(collect, no_ncu, options, kernel, skip):
    capture = suggest(report_of("aba", **options), ["SourceCounters"])
    planned = collect(dry_run=True, **capture.arguments).argv
    for argv in (capture.argv, planned):
        assert (values(argv, "--kernel-name"), values(argv, "--launch-skip")) == (kernel, skip)
    assert capture.argv[-2:] == ["./app", "7"]
    is_unfiltered = options == {"launch_skip": "49"}
    assert values(planned, "--launch-skip-before-match") == ["49"] * is_unfiltered
    assert values(planned, "--kernel-id") == [":7:a:2"] * ("kernel_id" in options)


@pytest.mark.parametrize("includes", [["step/"], ["step"], ["step/", "step"], ["d@a/*/b]"]])
def test_it_keeps_the_nvtx_filter(includes):
    capture = suggest(report_of("a", nvtx_include=",".join(includes)))
    assert values(capture.argv, "--nvtx-include") == includes


@pytest.mark.parametrize(
    ("command", "offered"),
    [("./conv -H 224 N=4096", "./conv -H 224 N=4096"), ("./app --passwd x", "-rep ./your_program")],
)
def test_it_offers_a_command_whole_or_not_at_all(command, offered):
    settings = CaptureSettings(program=redact_command(command.split()))
    assert " ".join(suggest(replace(report_of("a"), settings=settings)).argv).endswith(offered)


def test_it_offers_no_filter_with_a_hidden_part():
    capture = suggest(report_of("a", nvtx_include=f"send to {HIDDEN}/"))
    assert HIDDEN not in str(capture) and "your own filters" in capture.reason


def test_it_takes_the_goal_that_fits_and_no_more():
    arguments = suggest(report_of("a"), [*goals.SECTIONS["memory"], "SourceCounters"]).arguments
    assert (arguments["goal"], arguments["sections"]) == ("memory", ["SourceCounters"])
    assert "command" not in arguments


def test_it_honours_a_ban_on_locking_clocks(monkeypatch):
    monkeypatch.setenv("NCU_MCP_LOCK_CLOCKS", "0")
    assert values(suggest(report_of("a")).argv, "--clock-control") == ["none"]


def test_every_suggestion_for_the_corpus_passes_validation(session, collect, no_ncu):
    for path in (real.corpus() / "reports").iterdir():
        report = session.reports.open(str(path)).reader.report
        capture = suggest(report, ["SourceCounters"], import_source=True)
        assert values(collect(dry_run=True, **capture.arguments).argv, "--section") == values(
            capture.argv, "--section"
        )


def test_the_real_ncu_accepts_it(stub):
    extra = {
        "pm_sampling_interval": 400000,
        "warp_sampling_interval": 0,
        "warp_sampling_passes": 20,
    }
    report = report_of("aa", nvtx_include="step/", profile_from_start="off")
    capture = suggest(
        report, ["PmSampling", "SourceCounters"], realistic=True, import_source=True, extra=extra
    )
    argv = [real.nsight() / "ncu", *capture.argv[1:-2], stub]
    done = subprocess.run(argv, env=os.environ | NCU_ENVIRONMENT, capture_output=True, text=True)
    assert done.returncode == 0 and "the stub ran" in done.stdout
