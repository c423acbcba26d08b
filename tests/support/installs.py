"""Find the real components that tests use. Standard library only: the test script imports it."""

import os
import shutil
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TOOLS = ROOT / ".tools"
CORPUS = Path(os.environ.get("NCU_MCP_CORPUS", ROOT.parent / "shared" / "corpus"))
NSIGHT_VERSION = "2026.1"


def find_nsight(version: str = NSIGHT_VERSION) -> Path | None:
    """Return the folder that holds that version's `ncu` and its `extras`, or None."""
    named = [os.environ.get("NCU_MCP_NCU"), shutil.which("ncu")]
    candidates = [
        *(Path(path).resolve().parent for path in named if path),
        *TOOLS.glob("nsight-compute-*/nsight-compute-*"),
        *TOOLS.glob("nsight-compute-*/nsight-compute/*"),
        *Path("/opt/nvidia/nsight-compute").glob("*"),
        *Path("/usr/local").glob("cuda*/nsight-compute-*"),
    ]
    return next((c for c in candidates if version in c.name and (c / "ncu").exists()), None)
