"""Measure each default Markdown reply on public reports.

Run: python -m tests.benchmarks.reply_sizes ORIGINALS
"""

import statistics
import sys
from collections import defaultdict
from pathlib import Path

from ncu_mcp.frontends.tools import TOOLS
from ncu_mcp.session import Session
from ncu_mcp.watcher import Watcher

USUAL_BYTES = 2000
CALLS = {
    "`diagnose`": ("diagnose", {}),
    "`import_report`": ("import_report", {}),
    "`map_to_source`": ("map_to_source", {}),
    **{
        f"`inspect_kernel`, {view}": ("inspect_kernel", {"view": view})
        for view in ("code", "instructions", "memory")
    },
}


def main(originals):
    tools, sizes = {tool.name: tool for tool in TOOLS}, defaultdict(list)
    with Session() as session:
        for path in sorted(set(originals.glob("*/*")) - set(originals.glob("traces/*"))):
            for label, (name, arguments) in CALLS.items():
                _, reply = tools[name].call(session, {"report": str(path)} | arguments, Watcher())
                sizes[label].append(len(reply.encode()))
    print("| Reply | Median bytes | Largest |\n|---|---|---|")
    for label, its in sizes.items():
        print(f"| {label} | {statistics.median(its):,.0f} | {max(its):,} |")
    usual = [size <= USUAL_BYTES for size in sizes["`diagnose`"]]
    print(f"Diagnoses within {USUAL_BYTES:,} bytes: {sum(usual)} of {len(usual)}.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
