"""In a default capture, L1's load can be explained by shared memory or by scattered loads."""

import pytest

from ncu_mcp.diagnose.assessment import assess
from ncu_mcp.report import metrics as m
from tests.support import labelled, textbook

pytestmark = pytest.mark.lengthy


@pytest.mark.parametrize("architecture", labelled.ARCHITECTURES)
def test_a_busy_l1_beside_an_idle_l2_is_put_down_to_shared_memory(architecture):
    kernel = labelled.kernels("scratch_rows.cu")["scratch_rows"]
    loads = {"l1": 99, "l2": 1, "dram": 1, "issue": 7, "values": {m.L1_FILL_LOAD: 0.05}}
    first, *others = assess(kernel.profile(architecture, textbook.triaged, **loads)).findings
    assert first.id == "shared-bank-conflicts"
    assert first.speedup.expected > 3
    assert all(other.speedup.expected < 1.1 for other in others)
