"""Which values repeat, which loads go over an array again, and which sums are products."""

import pytest

from tests.support import listings, textbook

each_architecture = pytest.mark.parametrize("architecture", listings.ARCHITECTURES)
SQUARES = {"grid": (64, 64, 1), "block": (16, 16, 1), "trips": 64}


@each_architecture
def test_a_value_repeats_along_the_axis_that_never_reaches_it(architecture):
    def repeats(grid):
        options = {"grid": grid, "trips": 20, "architecture": architecture}
        account = textbook.counted("harmonic_series", **options).account
        sums = account.where(lambda entry: entry.loop and entry.operation.opcode == "FFMA")
        return {account.repeats[e][:2] if e in account.repeats else None for e in sums}

    assert repeats((1000, 1, 1)) == {None}
    assert repeats((100, 10, 1)) == {(10, "blocks")}


@each_architecture
def test_the_operands_of_a_direct_product_are_needed_once(architecture):
    account = textbook.counted("product_by_rows", architecture=architecture, **SQUARES).account
    loads = [entry for entry in account.of_kind("load") if entry.loop]
    assert len({account.arrays[entry] for entry in loads}) == 2
    assert min(account.repeats[entry].times for entry in loads) >= 1024
    assert account.later_passes == []


@each_architecture
@pytest.mark.parametrize(
    ("kernel", "is_product"),
    [
        ("product_by_rows", True),
        ("product_in_tiles", True),
        ("polynomial_with_double_literals", False),
        ("sine_series", False),
        ("sum_row_per_thread", False),
    ],
)
def test_only_sums_of_products_of_loads_are_matrix_products(kernel, is_product, architecture):
    account = textbook.counted(kernel, architecture=architecture, **SQUARES).account
    assert account.multiplies_matrices == is_product
