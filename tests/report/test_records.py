"""A damaged record of ours is passed over, so that the report still opens."""

import pytest

from ncu_mcp.cache_folder import cache_folder
from ncu_mcp.report.aims import AIM_SUFFIX, SavedAim, read_aim
from ncu_mcp.report.ids import recall


@pytest.mark.parametrize("text", ["", "[1]", "[" * 5_000], ids=len)
def test_a_damaged_record_counts_as_none(text, tmp_path, monkeypatch):
    monkeypatch.setenv("NCU_MCP_CACHE_DIR", str(tmp_path))
    (tmp_path / f"run{AIM_SUFFIX}").write_text(text)
    assert read_aim(tmp_path / "run.ncu-rep") == SavedAim()
    cache_folder("reports").mkdir(exist_ok=True)
    (cache_folder("reports") / "r-0.json").write_text(text)
    assert recall("r-0") is None
