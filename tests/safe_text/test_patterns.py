import pytest

from ncu_mcp.errors import NcuMcpError
from ncu_mcp.safe_text.patterns import matching

NAMES = ["dram__bytes.sum", "dram__bytes_read.sum", "gpu__dram_throughput.avg", "Compute (SM) [%]"]


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("DRAM", [0, 1, 2]),
        ("(sm) [%]", [3]),
        ("dram__*", [0, 1]),
        ("dram__bytes.*", [0]),
        ("*.sum", [0, 1]),
        ("dram.*sum", [0, 1]),
        ("read|avg$", [1, 2]),
        ("regex:^d.am", [0, 1]),
        ("lts", []),
        ("*lts*", []),
    ],
)
def test_matching(pattern, expected):
    assert matching(pattern, NAMES) == [NAMES[i] for i in expected]


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("(a|aa)+$", "too long to match"),
        ("((a{999}){999}){999}", "too long to match"),
        ("(" * 400 + "b" + ")" * 400, "too long to match"),
        ("a" * 2000, "longer than"),
        ("dram(", "not a valid regex"),
    ],
)
def test_a_pattern_can_only_be_refused(pattern, message):
    with pytest.raises(NcuMcpError, match=message):
        matching(pattern, ["a" * 200 + "!"])
