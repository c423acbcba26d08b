"""The operations as plain typed functions: the public Python API.

from ncu_mcp import api
from ncu_mcp.session import Session

with Session() as session:
    print(api.diagnose(session, "report.ncu-rep").hypothesis)
"""

from typing import TYPE_CHECKING

from ncu_mcp.tools import TOOLS

if TYPE_CHECKING:
    from ncu_mcp.api.capture import capture_status, collect_profile
    from ncu_mcp.api.claims import check_claims
    from ncu_mcp.api.comparison import compare_reports
    from ncu_mcp.api.diagnosis import diagnose
    from ncu_mcp.api.environment import check_environment
    from ncu_mcp.api.export import export_raw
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
    "map_to_source",
    "query_metrics",
]


def __getattr__(name: str) -> object:
    """Import an operation on first use, so that one command doesn't pay for all ten."""
    for tool in TOOLS:
        if tool.name == name:
            return tool.operation
    raise AttributeError(name)
