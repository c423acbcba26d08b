from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ncu_mcp.capture.run.output import Output
from ncu_mcp.report.ncu_log.failures import classify, unfinished
from tests.support import real

AFTERMATH = (
    "\n==ERROR== The application returned an error code (9).\n"
    "==ERROR== An error occurred while trying to profile.\n==WARNING== No kernels were profiled.\n"
)


@pytest.mark.parametrize(
    ("error", "failure_id", "advice"),
    [
        ("ERR_NVGPUCTRPERM - The user does not have permission", "counter-permission", "SYS_ADMIN"),
        ("Profiling failed because a driver resource was unavailable.", "counters-busy", "dcgmi"),
        ("Cannot lock GPU clocks on MIG! Try locking the clocks externally", "clock-lock", "none"),
        (
            "Failed to open lock file /tmp/nsight-compute-lock for writing",
            "lock-file",
            "Do not delete",
        ),
        ("LaunchFailed", "launch-failed", "compute-sanitizer"),
        ("LibraryNotLoaded", "library-not-loaded", "NCU_MCP_NCU"),
        ("Unknown error on device 0.", "unknown-device-error", "WSL"),
        ("Insufficient driver version to profile on device 0.", "driver-too-old", "nvidia-smi"),
        ("Failed to find metric dram__bytes_read.sum", "unknown-metric", "query_metrics"),
        ("Profiling is not supported on device 0.", "unsupported-gpu", "--list-chips"),
        (
            "Profiling is not supported with Multi-Process Server (MPS) enabled",
            "mps",
            "mps_clients",
        ),
        ("PM Sampling is not supported on device 0.", "pm-sampling-unsupported", "timeline"),
        (
            "Graph kernel nodes which are device-updatable are not supported",
            "graph-unsupported",
            "whole_graphs",
        ),
        ("Failed to allocate buffers: out of memory", "out-of-memory", "application"),
        ("Only 1/2 kernels could be matched across replay passes.", "replay-mismatch", "seeds"),
        ("unrecognised option '--x'.", "bad-option", "--help"),
        ("Failed to save memory for replay.", "out-of-memory", "replay_mode"),
        ("ContextRestoreFailed", "out-of-memory", "replay_mode"),
        ("Failed to access the following 2 metrics: a, b", "metrics-inaccessible", "section"),
        ("Nsight Compute failed to connect to the CUDA driver", "no-driver", "NCU_MCP_NCU"),
        ("UnknownError", "ncu-error", "survey"),
        ("Something new", "ncu-error", "survey"),
    ],
)
def test_the_first_real_error_decides(error, failure_id, advice):
    failure = classify(f"output==ERROR== {error}{AFTERMATH}")
    assert failure.id == failure_id
    assert advice in failure.remedy


@pytest.mark.parametrize(
    ("name", "encoding", "failure_id", "kernels"),
    [
        ("fail-bad-section.csv", "utf-8", "unknown-section", 0),
        ("fail-launchfailed-na.txt", "utf-8", "launch-failed", 0),
        ("fail-no-kernels.csv", "utf-8", "no-kernels", 4),
        ("fail-windows-utf16-no-kernels.txt", "utf-16", "program-failed", 0),
    ],
)
def test_logs_that_users_saved(name, encoding, failure_id, kernels):
    failure = classify(Path(real.report(f"exports/{name}")).read_bytes().decode(encoding))
    assert (failure.id, len(failure.available_kernels)) == (failure_id, kernels)


def test_a_helper_process_is_told_from_a_kernel():
    log = "subprocess.CalledProcessError: Command 'ptxas' died\n" + AFTERMATH.replace("9", "1")
    assert "process_filter" in classify(log).remedy


def test_letter_case_changes_nothing():
    assert classify(f"==Error==launchfailed{AFTERMATH.lower()}").id == "launch-failed"
    assert classify(AFTERMATH.lower()).id == "program-killed"


def test_an_unnamed_error_after_a_backup_to_the_host_is_about_memory():
    backup = "==WARNING== Backing up device memory in system memory.\n"
    assert classify(backup) is None
    assert classify(f'{backup}==ERROR== Failed to profile "k"{AFTERMATH}').id == "out-of-memory"
    assert classify(f"{backup}==ERROR== LaunchFailed").id == "launch-failed"


def test_a_log_that_ends_in_a_collective():
    begun = '==PROF== Profiling "ncclDevKernel_SendRecv" - 3: 0%'
    assert "communicator" in unfinished(begun).remedy
    assert "communicator" in classify(begun + AFTERMATH).remedy
    assert unfinished(f"{begun}....100% - 1 pass") is None
    assert unfinished(begun.replace("nccl", "my")) is None


def test_a_clean_log_is_no_failure():
    assert classify('==PROF== Profiling "k": 100% - 9 passes\nerror: 0.001\n') is None


def test_foreign_text_is_bounded_redacted_and_inert():
    cause = classify("==ERROR== `odd` \x1b 10.1.2.3 hunter2 " + "x" * 10**6, ["hunter2"]).cause
    assert len(cause) < 300 and cause.count("`") == 2
    assert not any(text in cause for text in ("10.1.2.3", "hunter2", "\x1b"))


LOG = (
    b"a\n==PROF== Profiling k\nb==WARNING== No kernels were profiled.\n"
    b"Available Kernels:\n1. x\n2. y\nc\n3. z"
)


@given(st.lists(st.integers(1, len(LOG) - 1), unique=True))
def test_output_is_sorted_alike_however_it_arrives(cuts):
    output = Output()
    ends = [0, *sorted(cuts), len(LOG)]
    for start, end in pairwise(ends):
        output.feed(LOG[start:end])
    output.feed(b"")
    assert classify(output.log()).available_kernels == ("x", "y")
    assert (output.launches_started, output.program_tail(99, ())) == (1, "a\nbc\n3. z")


def test_an_early_error_survives_any_amount_of_later_output():
    output = Output()
    output.feed(b"==ERROR== LaunchFailed\n")
    for number in range(2000):
        output.feed(b"==WARNING== %d\n" % number + b"hunter2" * 1000)
    output.feed(b"")
    assert classify(output.log()).id == "launch-failed"
    assert len(output.log()) < 100_000
    assert "ter2" not in output.program_tail(40_000, ["hunter2"])
