"""Compiled kernels that compute the same values again and again, and some that only seem to."""

import pytest

from ncu_mcp.diagnose.rules.base import Inquiry
from ncu_mcp.diagnose.rules.repeated_work import repeated_work
from tests.support import labelled

pytestmark = pytest.mark.lengthy
KERNELS = labelled.kernels("repeats.cu")
TOO_FEW = {("batch_norm", "sm_120")}  # its repeats take just under the least share there
each_architecture = pytest.mark.parametrize("architecture", labelled.ARCHITECTURES)


def finding(name, architecture="sm_90"):
    return repeated_work.check(Inquiry(KERNELS[name].profile(architecture, issue=70)))


@each_architecture
def test_no_repeats_are_invented(architecture):
    clean = (name for name, kernel in KERNELS.items() if not kernel.label)
    assert [name for name in clean if finding(name, architecture)] == []


@each_architecture
def test_repeats_are_found(architecture):
    faulty = (name for name, kernel in KERNELS.items() if kernel.label)
    missed = {(name, architecture) for name in faulty if not finding(name, architecture)}
    assert missed <= TOO_FEW


@each_architecture
@pytest.mark.parametrize(("name", "heads"), [("rotary_by_masks", 32), ("rotary_by_constants", 12)])
def test_constant_divisors_give_the_count(name, heads, architecture):
    account = KERNELS[name].profile(architecture).account
    angles = account.where(lambda e: e.function == "sine or cosine" and e.operation.is_float_math)
    assert {round(account.repeats[entry].times) for entry in angles} == {heads}


def test_a_count_that_rests_on_an_argument_is_not_stated():
    found = finding("rotary_by_arguments")
    assert "times" not in found.summary
    assert found.confidence == "medium"
    account = KERNELS["softmax_by_element"].profile().account
    row = account.repeats[next(entry for entry in account.of_kind("load") if entry.loop)]
    assert (row.times, row.likely > 100) == (1, True)


def test_what_depends_on_no_index_goes_to_the_host():
    assert "on the host and pass them in" in finding("adam").fix
