"""Kernels whose source says what they are and how they are launched, compiled by the real nvcc."""

import re
import shutil
from functools import cache
from typing import NamedTuple

import pytest

from ncu_mcp.report import metrics as m
from ncu_mcp.sass.flow import Flow
from tests.support import listings, textbook

_LABEL = re.compile(r"^// (\w+) ([\d,]+) ([\d,]+)\nKERNEL (\w+)", re.MULTILINE)
_FP64_RATIOS = {"sm_80": 2, "sm_90": 2, "sm_120": 64}
_TRIPS = (512, 32, 12)  # of each loop, by how deeply they nest
ARCHITECTURES = list(_FP64_RATIOS)


class Kernel(NamedTuple):
    source: str
    name: str
    label: str | None
    grid: tuple
    block: tuple

    def profile(self, architecture="sm_90", capture=textbook.counted, **options):
        major, minor = divmod(int(architecture.removeprefix("sm_")), 10)
        chip = {
            m.device("compute_capability_major"): major,
            m.device("compute_capability_minor"): minor,
            m.device("single_to_double_precision_perf_ratio"): _FP64_RATIOS[architecture],
            m.device("l2_cache_size"): 50 * 2**20,
        }
        options["values"] = chip | options.get("values", {})
        code = _compiled(self.source, architecture)[self.name]
        if capture is textbook.counted:
            depth = max((len(x.nest) for x in Flow(listings.code(code)).loops if x), default=1)
            options.setdefault("trips", _TRIPS[min(depth, len(_TRIPS)) - 1])
        return capture(code, **{"grid": self.grid, "block": self.block} | options)


def kernels(source):
    """Each kernel of a file, by its name."""
    found = _LABEL.findall((listings.FOLDER / source).read_text())
    return {
        name: Kernel(source, name, None if label == "none" else label, _sizes(grid), _sizes(block))
        for label, grid, block, name in found
    }


def _sizes(text):
    return tuple(map(int, text.split(",")))


@cache
def _compiled(source, architecture):
    if not shutil.which("nvcc"):
        pytest.skip("needs nvcc")
    return dict(listings.compile_kernels(source, architecture))
