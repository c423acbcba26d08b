"""Find the real components that tests use. Standard library only: the test script imports it."""

import os
import shutil
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TOOLS = ROOT / ".tools"
CORPUS = Path(os.environ.get("NCU_MCP_CORPUS", ROOT.parent / "shared" / "corpus"))
NSIGHT_VERSION = "2026.1"
# Tests change NCU_MCP_NCU and PATH, so note what they first named, for child processes too.
_NAMED = os.environ.setdefault(
    "NCU_MCP_TESTS_NCU",
    os.pathsep.join(
        str(Path(path).resolve())
        for name in (os.environ.get("NCU_MCP_NCU"), "ncu")
        if name and (path := shutil.which(os.path.expanduser(name)))
    ),
)


def find_nsight(version: str = NSIGHT_VERSION) -> Path | None:
    """Return the folder that holds that version's `ncu` and its `extras`, or None."""
    candidates = [
        *(Path(path).parent for path in _NAMED.split(os.pathsep) if path),
        *TOOLS.glob("nsight-compute-*/nsight-compute-*"),
        *TOOLS.glob("nsight-compute-*/nsight-compute/*"),
        *Path("/opt/nvidia/nsight-compute").glob("*"),
        *Path("/usr/local").glob("cuda*/nsight-compute-*"),
    ]
    return next((c for c in candidates if version in c.name and (c / "ncu").exists()), None)
