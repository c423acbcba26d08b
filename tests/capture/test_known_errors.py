"""The messages in the real `ncu`'s binaries, picked by a few words and classified whole."""

import re

import pytest

from ncu_mcp.report.ncu_log.failures import classify
from tests.support import real

MESSAGES = {
    "vgpu-permission": "target vGPU device; InsufficientVGpu",
    "counter-permission": "ERR_NVGPUCTRPERM; InsufficientPermissions; administrator access",
    "counters-busy": "unavailable. Ensure; ResourceUnavailable",
    "other-tool-injected": "might be loaded",
    "clocks-not-reset": "Failed to reset GPU clocks",
    "clock-lock": "lock GPU clock; lock GPU's; LockingClocksFailed",
    "report-not-written": "Failed to save the report; create report file; writing to the report; "
    "is already opened; Unable to write to file; trying to lock file; Macro '%i'",
    "lock-file": "open/create lock; acquire the interprocess; InterprocessLockFailed",
    "temporary-folder": "create temporary file; temporary application; access the temporary",
    "unreadable-report": "load report file; File is corrupted; report file version; "
    "not a valid Nsight; unexpected incompatibility; open this report",
    "broken-install": "No section files; section files could; Injection not found; "
    "wrong architecture; non-ASCII characters unsupported; contain whitespace characters",
    "bad-locale": "initialize locale",
    "config-file": "parse the config file; names config file %s",
    "launch-failed": "LaunchFailed",
    "out-of-memory": "Insufficient free memory; memory for replay; ContextSaveFailed; "
    "CheckpointRestoreError; allocate host memory; tracked host memory",
    "program-not-found": "not an executable; a shell script; Missing executable; "
    "Launching the target",
    "no-cuda-call": "first instrumented",
    "cuda-before-main": "before the tool",
    "stream-capture": "a stream capture",
    "graph-unsupported": "Graph kernel nodes; have conditional nodes; nodes using clusters; "
    "Timed out waiting for graph; the complete graph",
    "kernel-waits": "terminate the profile and ensure; not be progressing",
    "range-unsupported": "API during capture; in range replay.; outside the range; "
    "accessing unified memory; Selected range is; range end marker; Cmdlist workloads",
    "replay-mismatch": "number of profiled kernels; across replay passes; Found unknown process; "
    "ApplicationReplayMismatch",
    "mps": "discover MPS clients.; (MPS) enabled; MPS discovery session; UnsupportedMps",
    "communicator": "start TCP communicator; Requested Multiprocess; shared memory segment.",
    "metric-distribution": "disable metric distribution",
    "no-connection": "connect to localhost; connect to process; No attachable",
    "driver-too-old": "Insufficient driver; InsufficientDriver; too old to support; "
    "newer CUDA driver; drivers or newer; requires driver version",
    "library-not-loaded": "LibraryNotLoaded; LibraryInvalidVersion; compatible driver library",
    "unknown-device-error": "Unknown error on device; Subsystem for Linux",
    "pm-sampling-unsupported": "Sampling is not supported; UnsupportedForPm",
    "unsupported-gpu": "supported GPUs; SLI group; ERR_NVCMPGPU; specific SKU; "
    "onfidential computing mode; "
    "memory mode detected; this driver mode; UnsupportedGpu; UnsupportedSku",
    "no-driver": "stub libcuda; Driver is not loaded",
    "unknown-metric": "Failed to find metric %s",
    "metrics-inaccessible": "other MIG instances",
    "unknown-section": "match any section; No metrics to collect",
    "bad-option": "--launch-skip is not; Invalid regex provided; Invalid kernel identifier",
}


@pytest.fixture(scope="module")
def texts():
    folder = next(real.nsight().glob("target/linux-desktop-glibc*-x64"))
    binaries = ((folder / name).read_bytes() for name in ("ncu", "libcuda-injection.so"))
    return {text.decode() for data in binaries for text in re.findall(rb"[ -~]{10,600}", data)}


@pytest.mark.parametrize(("failure_id", "phrases"), MESSAGES.items(), ids=MESSAGES)
def test_each_message_gets_its_cause(texts, failure_id, phrases):
    for phrase in phrases.split("; "):
        messages = [text.removeprefix("==ERROR== ") for text in texts if phrase in text]
        assert messages, phrase
        for message in messages:
            filled = re.sub(r"%l*[udi]", "0", message).replace("%s", "x")
            assert classify(f"==ERROR== {filled}").id == failure_id, message


def test_a_warning_explains_why_nothing_was_profiled():
    nothing = "\n==WARNING== No kernels were profiled."
    assert classify(f"==WARNING== Ignored in a stream capture{nothing}").id == "stream-capture"
    assert classify(f"==WARNING== This needs the --target-processes option{nothing}").id == (
        "no-kernels"
    )


def test_a_cause_on_the_line_of_a_generic_error_is_read():
    log = "==ERROR== An error was reported by the driver: LaunchFailed"
    assert classify(log).id == "launch-failed"
