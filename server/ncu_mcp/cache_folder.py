"""Where we keep what a later process can use, and can also do without."""

import os
from pathlib import Path


def cache_folder(kind: str) -> Path:
    if chosen := os.environ.get("NCU_MCP_CACHE_DIR"):
        return Path(chosen, kind)
    import platformdirs

    return platformdirs.user_cache_path("ncu-mcp") / kind
