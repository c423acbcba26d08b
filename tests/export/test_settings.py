import pytest

from ncu_mcp import api
from tests.support import real


@pytest.mark.parametrize("kind", ["raw_csv", "details"])
def test_an_export_has_its_reports_settings(session, tmp_path, kind):
    report = real.report("reports/rtx3070-nvtx-daxpy.ncu-rep")
    exported = api.export_raw(session, report, str(tmp_path), details=True).files[kind]
    old, new = (session.reports.open(file).reader.report.settings for file in (report, exported))
    assert new.ncu_version == old.ncu_version is not None
    assert (new.cache_control, new.clock_control) == (old.cache_control, old.clock_control)
    assert not new.program and "export" not in new.options
