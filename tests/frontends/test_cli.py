import gzip
import json
import os
import subprocess
import sys

import pytest

from ncu_mcp import api
from ncu_mcp.frontends.tools import TOOLS
from tests.support.client import NCU_MCP
from tests.support.installs import ROOT

SLOW, FAST = (str(ROOT / f"examples/reports/sobel{name}.csv") for name in ("Double", "Float"))


def run(*arguments, **options):
    return subprocess.run([NCU_MCP, *arguments], capture_output=True, text=True, **options)


def test_help_lists_every_tool():
    listed = run("--help").stdout
    assert all(tool.name in listed for tool in TOOLS)


def test_the_python_api_has_every_tool():
    operations = {name: getattr(api, name) for name in api.__all__ if "_table" not in name}
    assert operations == {tool.name: tool.operation for tool in TOOLS}


def test_piped_output_is_plain():
    output = run("diagnose", SLOW).stdout
    assert output.startswith("# `Sobel`")
    assert "\x1b" not in output


@pytest.mark.skipif(os.name == "nt", reason="needs a pseudo-terminal")
def test_terminal_output_is_formatted():
    script = f"import pty; pty.spawn({[NCU_MCP, 'diagnose', SLOW]!r})"
    environment = {"TERM": "xterm", "NCU_MCP_CACHE_DIR": os.environ["NCU_MCP_CACHE_DIR"]}
    shown = subprocess.check_output(
        [sys.executable, "-c", script], env=environment, stdin=subprocess.DEVNULL, text=True
    )
    assert "\x1b[" in shown
    assert "Hypothesis" in shown and "## Hypothesis" not in shown


def test_an_id_works_in_a_later_process():
    report_id = json.loads(run("import-report", SLOW, "--format", "json").stdout)["report_id"]
    assert json.loads(run("diagnose", report_id, "--format", "json").stdout)["limiter"] == "fp64"


def test_standard_input_is_decoded_and_limited_as_a_file_is(tmp_path):
    (saved := tmp_path / "saved.gz").write_bytes(
        gzip.compress((ROOT / SLOW).read_text().encode("utf-16"))
    )
    with saved.open("rb") as file:
        assert "fp64-arithmetic" in run("diagnose", "-", stdin=file).stdout
    with saved.open("w+b") as file:
        file.truncate(2**30 + 1)
        assert "larger than the limit" in run("diagnose", "-", stdin=file).stderr


def test_a_dash_reads_standard_input():
    pasted = (ROOT / SLOW).read_text()
    assert "fp64-arithmetic" in run("diagnose", "-", input=pasted).stdout


def test_a_programs_own_options_reach_it():
    plan = run("collect_profile", "--dry-run", "--format", "json", "--", "/bin/true", "--goal", "-")
    assert json.loads(plan.stdout)["argv"][-3:] == ["/bin/true", "--goal", "-"]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (("compare_reports", SLOW, FAST, "--fail-over-pct", "5"), 0, "faster"),
        (("compare_reports", FAST, SLOW), 0, "slower"),
        (("compare_reports", FAST, SLOW, "--fail-over-pct", "5"), 3, "regression"),
        (("check_claims", SLOW, "gpu__time_duration.sum = 1 s"), 3, "Wrong"),
        (("diagnose", "missing.ncu-rep"), 1, "missing.ncu-rep"),
        (("diagnose", SLOW, "--kernal", "x"), 2, "--kernel"),
        (("diagnos", SLOW), 2, "diagnose"),
    ],
)
def test_exit_status(arguments, status, message):
    done = run(*arguments)
    assert done.returncode == status
    assert message in done.stdout + done.stderr
    assert "Traceback" not in done.stderr


def test_diagnose_imports_no_heavy_library():
    done = run("diagnose", SLOW, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "pydantic" in imported
    assert not imported & {"mcp", "pandas", "PIL", "rich", "jinja2", "psutil"}
    assert not imported & {
        "ncu_mcp.export",
        "ncu_mcp.capture.run.process",
        "ncu_mcp.api.comparison",
    }
