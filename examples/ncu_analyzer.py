#!/usr/bin/env python3
"""Write the overview and the diagnosis of a report or an export as Markdown."""

import argparse
import importlib.util
import subprocess
import sys
from pathlib import Path


def ncu_mcp(*arguments: str) -> bytes:
    """Through the command, so that it also works when the package has its own environment."""
    installed_here = importlib.util.find_spec("ncu_mcp")
    program = [sys.executable, "-P", "-m", "ncu_mcp"] if installed_here else ["ncu-mcp"]
    done = subprocess.run([*program, *arguments], stdout=subprocess.PIPE, check=False)
    if done.returncode:
        sys.exit(done.returncode)
    return done.stdout


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--import", dest="report", required=True, help="a report or an export")
    parser.add_argument("-o", "--output", type=Path, help="a new file; default: print")
    parser.add_argument("--kernel", help="default: the kernel with the most time")
    parser.add_argument("--launch", help="the one to diagnose; default: a typical one")
    given = parser.parse_args()
    selection = [*(["--kernel", given.kernel] if given.kernel else []), "--", given.report]
    launch = ["--launch", given.launch] if given.launch else []
    try:
        diagnosis = ncu_mcp("diagnose", *launch, *selection)
        analysis = b"\n".join([diagnosis, ncu_mcp("import_report", *selection)])
        if given.output is None:
            sys.stdout.buffer.write(analysis)
            return
        with given.output.open("xb") as file:
            file.write(analysis)
    except FileExistsError:
        sys.exit(f"{given.output} already exists. Remove it, or choose another name.")
    except OSError as error:
        sys.exit(f"{error}. Check the path, and that ncu-mcp is installed.")


if __name__ == "__main__":
    main()
