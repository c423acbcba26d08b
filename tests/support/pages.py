"""Small exports in each of `ncu`'s layouts, from rows of (label or name, unit, printed value)."""

import csv
import io

HEADING = "  scale(float *, int) (64, 1, 1)x(256, 1, 1), Context 1, Stream 7, Device 0, CC 8.6"
SECTION = "GPU Speed Of Light Throughput"
COLUMNS = ["ID", "Process ID", "Process Name", "Host Name", "Kernel Name", "Context", "Stream"]
COLUMNS += ["Block Size", "Grid Size", "Device", "CC"]
DURATION = "gpu__time_duration.sum"
DRAM = "gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed"


def identity(index=0, kernel="scale(float *, int)", host="127.0.0.1"):
    return [index, 41, "app", host, kernel, 1, 7, "(256, 1, 1)", "(64, 1, 1)", 0, "8.6"]


def to_csv(rows, delimiter=",", quoting=csv.QUOTE_ALL):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, quoting=quoting, lineterminator="\n").writerows(rows)
    return text.getvalue()


def raw_csv(rows, kernel="scale(float *, int)", **style):
    names, units, values = zip(*rows, strict=True)
    blank = [""] * len(COLUMNS)
    return to_csv([[*COLUMNS, *names], [*blank, *units], [*identity(0, kernel), *values]], **style)


def details_csv(rows, **style):
    header = [*COLUMNS, "Section Name", "Metric Name", "Metric Unit", "Metric Value"]
    return to_csv([header, *([*identity(), SECTION, *row] for row in rows)], **style)


def gui_csv(rows, **style):
    heading = [["ID", 0], ["Function Name", "scale"], ["Grid Size", "  64,    1,    1"]]
    cells = [[f"{name} [{unit}]" if unit else name, value] for name, unit, value in rows]
    return to_csv(heading + cells, **style)


def details_text(rows, header=("Metric Name", "Metric Unit", "Metric Value")):
    widths = [max(len(row[i]) for row in (header, *rows)) for i in range(len(header))]
    rule = ["-" * width for width in widths]
    lines = [
        " ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])])
        for row in (rule, header, rule, *rows, rule)
    ]
    table = "".join(f"    {line}\n" for line in lines)
    return f"[41] app@127.0.0.1\n{HEADING}\n    Section: {SECTION}\n{table}\n"


LAYOUTS = [raw_csv, details_csv, gui_csv, details_text]
