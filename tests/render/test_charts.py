import io
from concurrent.futures import ThreadPoolExecutor

import pytest
from PIL import Image

from ncu_mcp import api
from ncu_mcp.api.diagnosis import diagnose, load_timeline
from ncu_mcp.errors import NcuMcpError
from ncu_mcp.render.charts.bars import load_bars, stall_bars
from ncu_mcp.render.charts.missing import why_missing
from ncu_mcp.render.charts.palette import Colour
from ncu_mcp.render.charts.png import chart_png
from ncu_mcp.render.charts.roofline import draw_roofline, roofline_caption
from ncu_mcp.render.charts.timeline import draw_timeline
from ncu_mcp.results.base import Evidence
from ncu_mcp.results.diagnosis import Roofline, UnitLoad
from tests.support import real
from tests.support.launches import launch, write_raw_csv

KINDS = ("loads", "roofline", "stalls", "timeline")


def inputs(session, name, launch=None):
    path = real.report(name)
    diagnosis = diagnose(session, path, launch=launch)
    return diagnosis, load_timeline(session.reports.open(path), diagnosis.launch)


def load(percent, reading=None):
    evidence = Evidence(metric="m", value=reading or percent, unit="%")
    return UnitLoad(unit="tensor", meaning="the tensor cores", percent=percent, evidence=evidence)


@pytest.mark.parametrize("kind", KINDS)
def test_a_chart_is_a_small_png_with_its_data_drawn(session, kind):
    png = chart_png(kind, *inputs(session, "nvidia:sobelDouble.ncu-rep"))
    image = Image.open(io.BytesIO(png))
    assert image.format == "PNG"
    assert len(png) < 60_000
    blue = [n for n, (r, _, b) in image.convert("RGB").getcolors() if b > r + 80]
    assert sum(blue) > 200


@pytest.mark.parametrize(
    ("kind", "name", "launch", "remedy"),
    [
        ("stalls", "rtx5090-bank-conflict-pair-basic", 0, 'goal="latency"'),
        ("timeline", "rtx5090-bank-conflict-pair-basic", 0, 'goal="timeline"'),
        ("roofline", "rtx5090-bank-conflict-pair-basic", 0, "SpeedOfLight_RooflineChart"),
        ("loads", "h800-flash-attention", 4, "next capture"),
    ],
)
def test_missing_data_says_what_to_capture(session, kind, name, launch, remedy):
    with pytest.raises(NcuMcpError) as raised:
        chart_png(kind, *inputs(session, f"reports/{name}.ncu-rep", launch))
    assert remedy in raised.value.remedy


def test_uncounted_tensor_work_asks_for_the_tensor_roofline(session, tmp_path):
    write_raw_csv(tmp_path / "gemm.csv", [launch(tensor=80)])
    diagnosis = api.diagnose(session, str(tmp_path / "gemm.csv"))
    assert "HierarchicalTensorRooflineChart" in why_missing("roofline", diagnosis, None).remedy


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kernel", [r"$\nosuch{$", "核\0\n\u202e", "k" * 10_000])
def test_a_kernel_name_is_only_text(session, kernel):
    diagnosis, _ = inputs(session, "nvidia:sobelDouble.ncu-rep")
    renamed = chart_png("loads", diagnosis.model_copy(update={"kernel": kernel}), None)
    assert renamed != chart_png("loads", diagnosis, None)


def test_threads_change_nothing(session):
    given = inputs(session, "nvidia:sobelDouble.ncu-rep")
    alone = [chart_png(kind, *given) for kind in KINDS]
    with ThreadPoolExecutor(len(KINDS)) as pool:
        assert list(pool.map(lambda kind: chart_png(kind, *given), KINDS)) == alone


@pytest.mark.parametrize("intensity", [1e-6, 0.3, 20, 1e7])
@pytest.mark.parametrize("share", [1e-5, 0.5, 1.2])
def test_a_launch_lies_inside_its_roofline_and_on_the_right_side_of_the_roof(intensity, share):
    roofs = {"peak_per_s": 60e12, "dram_peak_bytes_per_s": 3e12, "ridge": 20}
    achieved = share * min(60e12, intensity * 3e12)
    picture = draw_roofline(
        Roofline(
            precision="FP32", intensity=intensity, achieved_per_s=achieved, evidence=[], **roofs
        )
    )
    ((dot, roof),) = (line.points for line in picture.lines if line.dash)
    assert picture.dots[0].at == dot
    assert (dot[1] > roof[1]) == (share < 1)
    places = [
        *(at for line in picture.lines for at in line.points),
        *(x.at for x in picture.labels),
    ]
    assert all(0 <= x <= picture.width and 0 <= y <= picture.height for x, y in places)


def test_a_sample_without_a_timestamp_does_not_stretch_the_timeline(session):
    opened = session.reports.open(real.measured("ml_add_rmsnorm-full.ncu-rep"))
    picture = draw_timeline(load_timeline(opened, 0))
    (left, _), (right, _), *_ = next(a.points for a in picture.areas if a.colour is Colour.TRACK)
    assert 0.2 < (right - left) / picture.width < 0.3  # 87 us of 310


def test_loads_are_coloured_by_their_thresholds():
    bars = load_bars([load(59.9), load(60), load(85)])
    assert [bar.colour for bar in bars] == [Colour.CALM, Colour.LIMITING, Colour.SATURATED]


def test_a_half_rate_load_shows_its_counter():
    assert "48% of a probable 50% roof" in load_bars([load(96, reading=48)])[0].meaning


def test_stalls_add_up():
    bars = stall_bars({"long_scoreboard": 0.7, "selected": 0.25})
    assert [(bar.name, bar.figure) for bar in bars] == [
        ("long_scoreboard", "70%"),
        ("selected", "25%"),
        ("other", "5%"),
    ]


def test_the_roofline_agrees_with_the_measured_dram_load(session):
    diagnosis, _ = inputs(session, "nvidia:addConstDouble.ncu-rep")
    assert diagnosis.loads[0].unit == "dram"
    share = f"{diagnosis.loads[0].percent:.0f}% of the DRAM roof"
    assert share in roofline_caption(diagnosis.roofline)
