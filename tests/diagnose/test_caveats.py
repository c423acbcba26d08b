import shlex

import pytest
from msgspec.structs import replace

from ncu_mcp import api
from ncu_mcp.diagnose.advice.duration_gap import explain_gap
from ncu_mcp.diagnose.caveats import find_caveats, has_peers
from ncu_mcp.diagnose.profile import Profile
from ncu_mcp.diagnose.sampling.pm_sampling import sampling_caveats
from ncu_mcp.report import metrics as m
from ncu_mcp.report.model import CaptureSettings, Report, Timeline
from tests.support import real
from tests.support.launches import launch

FITS_L2 = {m.DRAM_READ_BYTES: 1e7, m.DRAM_WRITE_BYTES: 1e7, m.device("l2_cache_size"): 4e7}
DEBUG_MIX = {"MOV": 470, "IADD3": 300, "BRA": 190, "LD": 40}


def caveat_ids(subject, **settings):
    report = Report(
        format="raw-csv", launches=(subject.info,), settings=CaptureSettings(**settings)
    )
    return [caveat.id for caveat in find_caveats(report, Profile(subject))]


@pytest.mark.parametrize(
    ("subject", "ids"),
    [
        (launch(), []),
        (launch({m.DURATION: 15_000}), ["short-kernel"]),
        (launch(FITS_L2), ["cold-cache"]),
        (launch({m.L2_HIT_RATE: 140.0}), ["unreliable-ratio"]),
        (launch({m.PC_SAMPLES: 40}), ["few-samples"]),
        (launch({m.USES_MPS: 1}), ["mps"]),
        (launch({"gpu__dram_throughput" + m.ELAPSED: None}), ["no-dram-counters"]),
        (launch(opcodes=DEBUG_MIX), ["debug-build"]),
        (launch(opcodes=DEBUG_MIX | {"LDG": 100}), []),
        (launch(opcodes={"IMAD": 900, "MOV": 50, "LD": 50}), []),
    ],
)
def test_caveats(subject, ids):
    assert caveat_ids(subject) == ids


def test_warm_caches_need_no_cold_cache_caveat():
    assert caveat_ids(launch(FITS_L2), cache_control="none") == []


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("", False),
        ("./app -n 4", False),
        ("./app flux", False),
        ("mpirun ./app", True),
        ("/usr/bin/mpiexec.hydra -np 4 ./app", True),
        ("mpirun -n 1 ./app -n 4096", False),
        ("mpirun -n 1 ./server : -n 3 ./client", True),
        ("bash -c 'cd run && mpirun -n 2 ./app'", True),
        ("horovodrun -np 2 python train.py", True),
        ("python -m torch.distributed.run train.py", True),
        ("python /opt/bin/torchrun --nproc_per_node 8 train.py", True),
        ("deepspeed train.py -n 1", True),
        ("accelerate launch train.py", False),
        ("python accelerate.d/train.py", False),
        ("srun ./app", False),
        ("srun app -n 4096", False),
        ("srun --exclusive ./app -n 4096", False),
        ("srun -N 1 -p gpu ./app", False),
        ("srun -N1 -n1 ./app", False),
        ("srun -p gpu --ntasks=4 ./app", True),
        ("srun -N2 ./app", True),
        ("srun --ntasks-per-node 4 ./app", True),
        ("flux run -n 8 ./app", True),
    ],
)
def test_peers_follow_from_the_launcher_and_its_rank_count(command, expected):
    subject, settings = launch(), CaptureSettings(program=tuple(shlex.split(command)))
    report = Report(format="ncu-rep", launches=(subject.info,), settings=settings)
    assert has_peers(report, subject) is expected


def test_a_debug_build_is_said_first(session):
    diagnosis = api.diagnose(session, real.report("reports/rtx4090-sgemm-1-naive.ncu-rep"))
    assert diagnosis.hypothesis.startswith("Rebuild without `-G` first")
    assert "-lineinfo" in diagnosis.next_steps[0]


def gap_text(other_ns, **settings):
    values = FITS_L2 | {m.DURATION: 11_150, m.DRAM_RATE: 4e12, m.GRID_SIZE: 16}
    gap = explain_gap(Profile(launch(values, dram=50)), CaptureSettings(**settings), other_ns)
    return gap, " ".join(gap.causes)


def test_explains_a_gap_to_nsys_from_the_reports_own_settings():
    gap, text = gap_text(7000, cache_control="all", clock_control="none")
    assert (gap.gap_ns, gap.unexplained_ns) == (4150, 0)
    for cause in ("flushed the caches", "0.5 to 2 us earlier", "Clocks were free", "16 blocks"):
        assert cause in text


def test_does_not_blame_caches_that_were_not_flushed():
    gap, text = gap_text(7000, cache_control="none")
    assert gap.unexplained_ns == 2150
    assert "not the cause" in text


def test_a_longer_time_elsewhere_has_other_causes():
    assert "other streams" in gap_text(30_000)[1]


def remarks(last_ms, busy_until_ms, version="2025.1.0", capability=(8, 6)):
    values = {m.DURATION: 300e6}
    values |= {
        m.device(f"compute_capability_{p}"): n
        for p, n in zip(("major", "minor"), capability, strict=True)
    }
    times = tuple(ms * 1_000_000 for ms in range(last_ms))
    timeline = Timeline("activity", "", times, tuple(float(t < busy_until_ms * 1e6) for t in times))
    found = sampling_caveats(
        launch(values), replace(CaptureSettings(), ncu_version=version), [timeline]
    )
    return " ".join(caveat.message for caveat in found)


def test_pm_samples_that_match_the_kernel_need_no_caveat():
    assert remarks(303, 300) == ""


def test_pm_samples_that_outlast_the_kernel():
    assert "doesn't stop at its ends" in remarks(400, 300)
    assert "roughly aligned" in remarks(400, 300)


@pytest.mark.parametrize(
    ("setting", "remedy"),
    [
        ({}, "`pm_sampling_buffer`"),
        ({"version": "2024.1.1"}, "2024.2.1"),
        ({"capability": (7, 5)}, "400000"),
    ],
)
def test_pm_samples_that_stop_early(setting, remedy):
    assert "63% of the kernel" in remarks(190, 300, **setting)
    assert remedy in remarks(190, 300, **setting)
