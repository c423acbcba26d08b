"""Each tool in a new process, over `ncu --import --page raw --csv` on the same file."""

import os
import shlex
import shutil
import statistics
import tempfile
from functools import partial
from pathlib import Path

import anyio

from tests.benchmarks.speed.long_kernel import lengthened
from tests.benchmarks.speed.timing import medians, ours, peak_megabytes, repeated, seconds
from tests.support import real
from tests.support.installs import ROOT

EXAMPLES = ROOT / "examples" / "reports"
ROUNDS = 5
RETIMED = 5
NOISE = 1.1  # between the medians of two long runs
SAMPLE = "ml_add_rmsnorm.ncu-rep"
CAPTURE = "auto/full_memory/full_memory-diagnosis.ncu-rep"
SURVEY = "auto/resnet_train/resnet_train-survey.ncu-rep"
OWN_KERNEL = EXAMPLES / "uncoalesced_global.ncu-rep"
LONGEST_KERNEL = "hpc_chem_rk4-full.ncu-rep"
REACTIONS = (110, 440)  # which make about 11,000 and 45,000 instructions


def beside_ncu(report, work, rounds=ROUNDS):
    raw_page = partial(seconds, real.run_ncu, "--import", report, "--page", "raw", "--csv")
    return medians(rounds, partial(seconds, work), raw_page)


def diagnosis(report, rounds=ROUNDS):
    return beside_ncu(report, partial(ours, "diagnose", report), rounds)


def ratio(times):
    return times[0] / times[1]


def row(work, times, target):
    return work, "{:.3g} s / {:.3g} s".format(*times), ratio(times), target


def instant_ncu(folder, report):
    """The real `ncu`, except that its capture takes no time."""
    path = folder / "ncu"
    path.write_text(
        "#!/bin/sh\nfor word; do\n"
        f'[ "$last" = --export ] && exec cp {shlex.quote(report)} "$word"; last=$word\n'
        f'done; exec {shlex.quote(str(real.nsight() / "ncu"))} "$@"\n'
    )
    path.chmod(0o755)
    return str(path)


def measure(folder, originals):
    """Yields (work, what was measured, the figure, its target)."""
    sample, survey, capture = map(real.measured, (SAMPLE, SURVEY, CAPTURE))
    full = Path(sample).parent.glob("*-full.ncu-rep")
    times = {its: diagnosis(its, 1) for its in (str(f).replace("-full.", ".") for f in full)}
    yield f"diagnose, median of {len(times)}", "", statistics.median(map(ratio, times.values())), 1
    others = [*Path(sample).parent.glob("*.ncu-rep"), *Path(capture).parents[2].rglob("*.ncu-rep")]
    others += Path(originals).rglob("*.ncu-rep") if originals else []
    times |= {its: diagnosis(its, 1) for its in map(str, others) if its not in times}
    slowest = sorted(times, key=lambda report: -ratio(times[report]))[:RETIMED]
    worst, report = max(((diagnosis(its), its) for its in slowest), key=lambda p: ratio(p[0]))
    yield row(f"diagnose, worst of {len(times)}: {Path(report).stem}", worst, 2)
    again = anyio.run(repeated, "diagnose", sample)
    yield row("diagnose, repeated", (again, times[sample][1]), 0.1)

    cold = beside_ncu(survey, partial(ours, "import_report", survey))
    yield row("import_report of a survey", cold, 1)
    again = anyio.run(repeated, "import_report", survey)
    yield row("The same, repeated", (again, cold[1]), 0.1)

    export = partial(ours, "export_raw", sample, "--out-dir", folder / "exports")
    yield row("export_raw", beside_ncu(sample, export), 1.5)
    yield row("export_raw with the page", beside_ncu(sample, partial(export, "--html")), 2.5)

    call = ("collect_profile", "--goal", "diagnosis", "--launch-count", "1", "--rerun", "true")
    for whose, report in (("a library's", capture), ("its own", str(OWN_KERNEL))):
        project = Path(tempfile.mkdtemp(dir=folder))
        env = os.environ | {"NCU_MCP_NCU": instant_ncu(project, report)}
        around = beside_ncu(report, partial(ours, *call, env=env, cwd=project))
        yield row(f"collect_profile around ncu, {whose} kernel", around, 2)


def measure_long_kernel(folder):
    """Yields the same, of reports that need nvcc to be made."""
    if not shutil.which("nvcc"):
        print("A long kernel was not measured, as there is no nvcc.")
        return
    reports = [str(folder / f"long-{count}.ncu-rep") for count in REACTIONS]
    lengths = list(map(partial(lengthened, real.measured(LONGEST_KERNEL)), reports, REACTIONS))
    short, long = (diagnosis(report, rounds=3) for report in reports)
    yield row(f"diagnose, {lengths[1]:,} instructions", long, 4)
    yield "The same, MB in all its processes", "", peak_megabytes("diagnose", reports[1]), 500
    growth = round(NOISE * lengths[1] / lengths[0], 1)
    yield row(f"The same / {lengths[0]:,} instructions", (long[0], short[0]), growth)
