import re

import pytest

from ncu_mcp.report.readers.labels import EITHER_BASIS, LABELS, TITLES, label_of
from tests.support import real


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("gpu__time_duration.sum", ("SpeedOfLight", "Duration")),
        ("l1tex__t_sector_hit_rate.pct", ("MemoryWorkloadAnalysis", "L1/TEX Hit Rate")),
        (
            "sm__inst_issued.avg.pct_of_peak_sustained_elapsed",
            ("ComputeWorkloadAnalysis", "Issue Slots Busy"),
        ),
        ("dram__bytes_read.sum", None),
    ],
)
def test_label_of(name, expected):
    assert label_of(name) == expected


@pytest.mark.parametrize("section", TITLES)
def test_current_labels_agree_with_ncus_section_files(section):
    texts = (path.read_text() for path in real.nsight().glob("sections/*.section"))
    text = next(text for text in texts if f'Identifier: "{section}"' in text)
    defined = {}
    for label, name in re.findall(r'Label: "([^"]+)"\s+Name: "([^"]+)"', text):
        defined.setdefault(label, set()).add(name)
    # The file names the interval in cycles, and the one in time only as a chip's alternative.
    shared = LABELS[section].keys() & defined.keys() - {"Maximum Sampling Interval"}
    assert shared
    for label in shared:
        assert LABELS[section][label].replace(EITHER_BASIS, "elapsed") in defined[label], label
