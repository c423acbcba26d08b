"""Whatever is printed is read back exactly, or refused; nothing else may happen."""

import csv
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ncu_mcp.errors import NcuMcpError
from ncu_mcp.export.cells import csv_cell
from ncu_mcp.report.readers.formats import decode
from ncu_mcp.report.readers.text.csv_rows import guard, unguard
from ncu_mcp.report.readers.text.recognise import read_text
from tests.support import pages

MARKS = st.sampled_from([("", "."), (",", "."), (".", ","), (" ", ","), ("\u202f", ","), ("", ",")])
UNITS = {"": 0, "%": 0, "byte": 0, "Kbyte": 3, "Gbyte/second": 9, "usecond": 3, "cycle/nsecond": 9}
# `ncu` prints two decimals or none; a spreadsheet keeps any number of them.
VALUES = st.tuples(
    st.integers(0, 10**9), st.sampled_from([0, 1, 2, 3, 4]), st.sampled_from([*UNITS])
)
NOISE = st.sampled_from(
    ["", "Title", "1,2,3", 'a "quote', ",,,,", "==PROF== Connected", "loss: 1,5"]
)


def printed(digits, decimals, marks):
    text = f"{Decimal(digits).scaleb(-decimals):,f}"
    return text.translate(str.maketrans({",": marks[0], ".": marks[1]}))


@given(st.sampled_from(pages.LAYOUTS), MARKS, st.lists(VALUES, min_size=1, max_size=5))
def test_a_number_is_never_misread(layout, marks, values):
    values = [
        (n % 10**5 if unit == "%" else n, max(d, 2 * (unit == "%")), unit) for n, d, unit in values
    ]
    rows = [(f"sm__m{i}.avg", u, printed(n, d, marks)) for i, (n, d, u) in enumerate(values)]
    try:
        launch = read_text(layout(rows)).launch(0)
    except NcuMcpError as error:
        assert "ambiguous" in error.problem or "spreadsheet" in error.remedy
        assert all(decimals in (0, 3) for _, decimals, _ in values) or "spreadsheet" in str(error)
        return
    for (name, _, _), (digits, decimals, unit) in zip(rows, values, strict=True):
        assert launch.value(name) == float(Decimal(digits).scaleb(UNITS[unit] - decimals))


@given(
    st.sampled_from([pages.raw_csv, pages.details_csv, pages.gui_csv]),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from(["\n", "\r\n"]),
    st.lists(st.tuples(st.integers(0, 6), NOISE), max_size=4),
)
def test_the_way_a_csv_is_saved_changes_nothing(layout, delimiter, quoting, encoding, end, noise):
    rows = [(pages.DURATION, "us", "1,234.50"), ("launch__grid_size", "", "64")]
    lines = layout(rows, delimiter=delimiter, quoting=quoting).splitlines()
    for position, line in noise:
        lines.insert(position, line)
    saved = read_text(decode(end.join(lines).encode(encoding)))
    assert list(saved.launches()) == list(read_text(layout(rows)).launches())


@given(st.sampled_from(pages.LAYOUTS), st.data())
def test_damage_gives_a_result_or_a_refusal(layout, data):
    text = layout([(pages.DURATION, "us", "1,234.50"), ("Grid Size", "", "64")])
    start = data.draw(st.integers(0, len(text)))
    end = data.draw(st.integers(start, min(start + 40, len(text))))
    try:
        reader = read_text(text[:start] + data.draw(st.text(max_size=5)) + text[end:])
        assert len(list(reader.launches())) == len(reader.report.launches) > 0
    except NcuMcpError as error:
        assert error.problem and error.remedy


@given(st.lists(st.floats(-1e300, 1e300) | st.integers(0, 2**64 - 1), min_size=1, max_size=3))
def test_exported_numbers_come_back_exactly(values):
    rows = [(f"sm__m{i}.sum", "", csv_cell(value)) for i, value in enumerate(values)]
    launch = read_text(pages.raw_csv(rows)).launch(0)
    assert [launch.value(name) for name, _, _ in rows] == values


@pytest.mark.parametrize("value", [1.125, 999.999, -1.001])
def test_three_decimals_are_exported_unambiguously(value):
    assert (
        read_text(pages.raw_csv([("a__b.sum", "", csv_cell(value))])).launch(0).value("a__b.sum")
        == value
    )


@given(st.text("'=+-@ a\t", max_size=4))
def test_guarding_a_formula_is_reversible(text):
    assert unguard(guard(text)) == text
    assert not guard(text).startswith(tuple("=+-@\t"))
