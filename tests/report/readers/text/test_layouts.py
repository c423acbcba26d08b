"""What surrounds the text, and how its rows are laid out, changes nothing."""

import gzip
import io
import json
import re
import tarfile

import pytest

from ncu_mcp.errors import NcuMcpError
from ncu_mcp.report.readers import formats
from ncu_mcp.report.readers.text.recognise import read_text
from tests.support import damage, pages

ROWS = [("Duration", "ms", "4.02"), ("DRAM Throughput", "%", "89.88"), ("Grid Size", "", "64")]
PAGE = pages.details_text(ROWS)
NSYS = """\
 Time (%)  Total Time (ns)  Instances  Avg (ns)     GridXYZ         BlockXYZ          Name
 --------  ---------------  ---------  --------  --------------  --------------  --------------
     75.0           30,000          2  15,000.0  2048 1024    1   512    1    1  sum(float *, int)
     25.0           10,000          1  10,000.0     4    1    1    32    1    1  fill
"""


def contents(text):
    reader = read_text(text)
    assert reader.report.losses is None
    return list(reader.launches())


def values(text):
    return [{name: m.value for name, m in one.metrics.items()} for one in contents(text)]


@pytest.mark.parametrize(
    "row",
    [
        *("{0}\t{1}\t{2}", "{0} {1} {2}", "{0} [{1}]\t{2}", "{0} ({1}): {2}", "{0} [{1}]\n{2}"),
        *(
            "| {0} | {1} | {2} |",
            "| **{0}** | {2} | {1} |",
            "| `{0}` | {2} {1} |",
            "│ {0} │ {2}{1}",
        ),
        *("{0}: {2} {1}", "- {0} = {2}{1}", "{0},{1},{2}", '"{0}";"{1}";"{2}"', "> {0} [{1}] {2}"),
        *('"{0} [{1}]"\t"{2}"', "{0} [{1}]\t{2} (+3.10%)", "{0:<30}{1:>5}{2:>12}  <-- here"),
    ],
)
def test_rows_are_read_however_they_are_laid_out(row):
    text = "\n".join(row.format(*cells) for cells in ROWS[:2])
    assert values(text) == [{pages.DURATION: 4_020_000, pages.DRAM: 89.88}]


def test_the_gui_sets_two_rows_side_by_side():
    text = "DRAM Throughput [%]\t89.88\tDuration [msecond]\t4.02\nMemory [%]\t90\tGrid Size\t1,024"
    assert [list(one.values()) for one in values(text)] == [[89.88, 4_020_000, 90, 1024]]


def test_bare_rows_start_the_next_launch_where_they_start_over():
    text = "".join(f"  {pages.DURATION}  us  {n}\n  dram__bytes.sum  byte  7\n" for n in (2, 3))
    assert [one.info.duration_ns for one in contents(text)] == [2000, 3000]


def test_a_table_of_several_launches_is_not_read_as_one():
    with pytest.raises(NcuMcpError, match="more or fewer values"):
        read_text("| Duration [us] | 120 | 345 |\n| DRAM Throughput [%] | 12 | 345 |\n")


def test_a_rate_is_not_taken_for_a_percentage():
    (found,) = values("DRAM Throughput: 800 GB/s\nAchieved Occupancy: 50%\n")
    assert list(found.values()) == [50]


def test_a_programs_own_figures_are_no_launch():
    output = "Block Size: 256\nDuration: 3 ms\nMemory Throughput: 91 %\n"
    assert contents(output + PAGE + output) == contents(PAGE)
    with pytest.raises(NcuMcpError):
        read_text("Block Size: 256\nDuration: 3 ms\n")


@pytest.mark.parametrize("edge", ["\t", " ", " | ", "\u00a0\u00a0"])
@pytest.mark.parametrize("spaces", ["  +", " {3,}"])
def test_nsys_columns_dont_shift(spaces, edge):
    assert contents(re.sub(spaces, edge, NSYS)) == contents(NSYS)
    assert contents(NSYS)[0].info.grid == (2048, 1024, 1)


@pytest.mark.parametrize("prefix", damage.PREFIXES + damage.PLAIN_PREFIXES)
@pytest.mark.parametrize(
    "text", [NSYS, *(layout([(pages.DURATION, "ms", "4.02")]) for layout in pages.LAYOUTS)]
)
def test_a_prefix_changes_nothing(text, prefix):
    assert contents(f"Here it is:\n{damage.prefixed(text, prefix)}Why?\n") == contents(text)


def test_a_notebook_gives_its_output_and_not_its_code():
    pieces = [("stdout", PAGE[:-70]), ("stderr", "a warning\n"), ("stdout", PAGE[-70:])]
    outputs = [{"name": name, "text": text.splitlines(keepends=True)} for name, text in pieces]
    cells = [{"cell_type": "markdown", "source": PAGE}, {"cell_type": "code", "outputs": outputs}]
    assert contents(json.dumps({"cells": cells})) == contents(PAGE)
    with pytest.raises(NcuMcpError, match="notebook is cut"):
        read_text(json.dumps({"cells": cells})[:-9])


@pytest.mark.parametrize("name", ['{"layer":"fc1","i":3}', 'say "hi', 'a","b', "step:1000"])
def test_quotes_in_a_range_name_shift_no_column(name):
    column = "thread Domain:Push/Pop_Range:PL_Type:PL_Value:CLR_Type:Color:Msg_Type:Msg"
    ranges = "".join(
        f' ""<default domain>:{n}:none:none:none:none:none:none"" ' for n in (name, "b")
    )
    text = pages.details_csv(ROWS).replace('"Host Name"', f'"Host Name","{column}"')
    (launch,) = contents(text.replace('"127.0.0.1"', f'"127.0.0.1","41 {ranges}"'))
    assert [r.name for r in launch.info.nvtx] == [name, "b"]
    assert launch.metrics == contents(pages.details_csv(ROWS))[0].metrics


def test_an_old_heading_gets_its_shape_from_the_rows():
    text = "k(), 2021-Jan-01 10:00:00, Context 1, Stream 7\nBlock Size 256\nGrid Size 1,024\n"
    (launch,) = contents(text)
    assert (launch.info.grid, launch.info.block) == ((1024, 1, 1), (256, 1, 1))
    assert "launch__block_dim_x" not in launch.metrics


class Pipe(io.BytesIO):
    def seekable(self):
        return False


@pytest.mark.parametrize("stream", [io.BytesIO, Pipe])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_stream_is_decoded_and_limited_as_a_file_is(monkeypatch, stream, pack):
    data = PAGE.encode("utf-16")
    monkeypatch.setattr(formats, "MAX_TEXT_BYTES", len(data))
    assert formats.text_of(stream(pack(data))) == PAGE
    with pytest.raises(NcuMcpError, match="larger than the limit"):
        formats.text_of(stream(pack(data + b" ")))


def test_archives_that_cant_be_read_are_named():
    with pytest.raises(NcuMcpError, match="gzip file is cut"):
        formats.text_of(io.BytesIO(gzip.compress(PAGE.encode())[:-20]))
    with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w:gz") as tar:
        tar.addfile(tarfile.TarInfo("page.txt"))
    with pytest.raises(NcuMcpError, match="tar archive"):
        formats.text_of(io.BytesIO(archive.getvalue()))


def test_code_that_ncu_could_not_disassemble_is_not_measured(session):
    rows = [f'"0x{0x7F0000000000 + 16 * n:x}","???","1000"' for n in range(8)]
    page = "\n".join(['"Kernel Name","k",', '"Address","Source","Instructions Executed"', *rows])
    assert session.reports.open(page).reader.code(0).instructions[0].sass is None
