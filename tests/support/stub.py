"""Build the static program of stub.c."""

import shutil
import subprocess
from pathlib import Path

from tests.support.real import require


def build_stub(folder):
    gcc = require(shutil.which("gcc"), "gcc")
    path = folder / "stub"
    subprocess.run([gcc, "-static", Path(__file__).with_suffix(".c"), "-o", path], check=True)
    return str(path)
