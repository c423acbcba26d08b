"""Run each scenario of reference/evaluations.md as an MCP conversation."""

import json
import re
import shutil
from contextlib import nullcontext

import pytest

from ncu_mcp.report import metrics as m
from tests.support import real
from tests.support.client import connect
from tests.support.installs import ROOT
from tests.support.launches import launch, write_raw_csv
from tests.support.stand_in_ncu import StandIn
from tests.support.stub import build_stub

SCENARIOS = (ROOT / "reference/evaluations.md").read_text().split("\n## ")[1:]
CALL = re.compile(r"^\| `(\w+) (\{.*\})` \| (.*) \|$", re.MULTILINE)
DENIED = (
    "==ERROR== ERR_NVGPUCTRPERM - The user does not have permission to access NVIDIA GPU "
    "Performance Counters on the target device 0."
)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    for name in real.SAMPLES:
        shutil.copy(real.report(f"nvidia:{name}"), folder)
    shutil.copy(ROOT / "tests/fixtures/gemm-nsys.txt", folder)
    for name in ("llm_generate.sqlite", "mat_wmma_hgemm.ncu-rep"):
        shutil.copy(real.measured(name), folder)
    shutil.copy(build_stub(tmp_path_factory.mktemp("stub")), folder / "app")
    matmul = {m.DURATION: 11_150, m.DRAM_READ_BYTES: 3e7, m.DRAM_WRITE_BYTES: 1e6}
    write_raw_csv(folder / "matmul.csv", [launch(matmul, kernel="matmul", dram=45)])
    write_raw_csv(folder / "cublas.csv", [launch(kernel="ampere_sgemm_128x64_nn", fma=85)])
    shapes = (
        {m.BLOCK_SIZE: n, m.GRID_SIZE: 2**20 // n, m.DURATION: ns, m.ACHIEVED_OCCUPANCY: occupancy}
        for n, ns, occupancy in ((64, 16_000, 45.0), (128, 12_500, 72.0), (256, 12_000, 80.0))
    )
    runs = [launch(shape | {m.PC_SAMPLES: 60}, kernel="vector_add", dram=70) for shape in shapes]
    write_raw_csv(folder / "blocks.csv", runs)
    return folder


def serve(project, ncu, scratch):
    return connect(cwd=project, env={"NCU_MCP_NCU": str(ncu), "TMPDIR": str(scratch)})


@pytest.fixture(scope="module")
async def shared_client(project, tmp_path_factory):
    async with serve(project, real.nsight() / "ncu", tmp_path_factory.mktemp("tmp")) as client:
        yield client


@pytest.mark.anyio
@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda text: text.partition("\n")[0])
@pytest.mark.lengthy
async def test_scenario(scenario, project, tmp_path, shared_client):
    calls = [
        (tool, json.loads(arguments), held) for tool, arguments, held in CALL.findall(scenario)
    ]
    assert calls
    connection = nullcontext(shared_client)
    if any(tool == "collect_profile" and not given.get("dry_run") for tool, given, _ in calls):
        stand_in = StandIn(tmp_path / "ncu")
        stand_in.play({"log": DENIED, "exit": 1})
        connection = serve(project, stand_in.path, tmp_path)
    async with connection as client:
        for tool, arguments, held in calls:
            reply = (await client.call_tool(tool, arguments)).content[0].text
            assert [
                phrase for phrase in re.findall(r'"(.+?)"', held) if phrase not in reply
            ] == [], reply
