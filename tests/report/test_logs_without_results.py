import pytest

from ncu_mcp.errors import NcuMcpError
from ncu_mcp.report.ncu_log.failures import classify, unfinished
from ncu_mcp.report.readers.formats import open_text

BEGUN = '==PROF== Profiling "k": 0%\n'
SLOW = "==WARNING== Launching is taking more time. If this continues to hang, terminate it.\n"
STOPPED = '==ERROR== Failed to profile "k"\n==ERROR== The application returned an error code (9).'


def test_a_hang_is_the_cause_of_the_errors_from_stopping_it():
    assert unfinished(BEGUN + SLOW).id == "kernel-waits"
    assert classify(BEGUN + SLOW + STOPPED).id == "kernel-waits"


def test_a_slow_launch_that_finished_is_no_hang():
    finished = f"{BEGUN}{SLOW}....50%....100% - 9 passes\n"
    assert unfinished(finished) is None
    assert classify(finished + BEGUN + STOPPED).id == "program-killed"


@pytest.mark.parametrize(("code", "crash"), [(11, "SIGSEGV"), (139, "SIGSEGV"), (6, "SIGABRT")])
def test_an_error_code_can_be_a_signal(code, crash):
    failure = classify(f"==ERROR== The application returned an error code ({code}).")
    assert (failure.id, crash in failure.cause) == ("program-failed", True)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (BEGUN, "slow or has hung"),
        ('[{"kernel": "k", "sm__throughput.avg.pct_of_peak_sustained_elapsed": 5}]', "JSON"),
        ("Duration\tus\t12.5\t9.5\nDRAM Throughput\t%\t50.1\t70.2\n", "side by side"),
    ],
)
def test_the_refusal_names_the_cause(text, words):
    with pytest.raises(NcuMcpError, match=words):
        open_text(text)


def test_a_program_may_log_json_around_the_results():
    text = '{"step": 1}\nDuration  us  12.5\nDRAM Throughput  %  50.1\n{"step": 2}'
    assert open_text(text).report.launches[0].duration_ns == 12_500
