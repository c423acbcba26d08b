"""The operations as plain typed functions: the public Python API.

from ncu_mcp import api
from ncu_mcp.session import Session

with Session() as session:
    print(api.diagnose(session, "report.ncu-rep").hypothesis)

The functions named `*_table` return pandas DataFrames. Each of the others is also an MCP tool.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ncu_mcp.api.capture import capture_status, collect_profile
    from ncu_mcp.api.claims import check_claims
    from ncu_mcp.api.comparison import compare_reports
    from ncu_mcp.api.diagnosis import diagnose
    from ncu_mcp.api.environment import check_environment
    from ncu_mcp.api.export import export_raw
    from ncu_mcp.api.frames import instance_table, instruction_table, launch_table, metric_table
    from ncu_mcp.api.inspection import inspect_kernel
    from ncu_mcp.api.overview import import_report
    from ncu_mcp.api.query import query_metrics
    from ncu_mcp.api.source import map_to_source

__all__ = [
    "capture_status",
    "check_claims",
    "check_environment",
    "collect_profile",
    "compare_reports",
    "diagnose",
    "export_raw",
    "import_report",
    "inspect_kernel",
    "instance_table",
    "instruction_table",
    "launch_table",
    "map_to_source",
    "metric_table",
    "query_metrics",
]

_MODULE_OF = {
    "capture_status": "capture",
    "check_claims": "claims",
    "check_environment": "environment",
    "collect_profile": "capture",
    "compare_reports": "comparison",
    "diagnose": "diagnosis",
    "export_raw": "export",
    "import_report": "overview",
    "inspect_kernel": "inspection",
    "instance_table": "frames",
    "instruction_table": "frames",
    "launch_table": "frames",
    "map_to_source": "source",
    "metric_table": "frames",
    "query_metrics": "query",
}


def __getattr__(name: str) -> object:
    """Import an operation on first use, so that one command doesn't pay for them all."""
    if name not in _MODULE_OF:
        raise AttributeError(name)
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
