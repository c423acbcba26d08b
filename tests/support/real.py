"""The real `ncu`, its sample reports and the corpus. A missing one skips, or fails under CI.

The stand-in `ncu` imports this for every capture, so slow imports wait until they are needed.
"""

import json
import os
import shutil
import subprocess

from tests.support.installs import CORPUS, NSIGHT_VERSION, TOOLS, find_nsight
from tests.support.once import once

SAMPLES = [
    "addConstDouble3.ncu-rep",
    "addConstDouble.ncu-rep",
    "transposeCoalesced.ncu-rep",
    "transposeNoBankConflicts.ncu-rep",
    "sobelDouble.ncu-rep",
    "sobelFloat.ncu-rep",
]
_ABOUT_ITSELF = ("--help", "--version", "--list-")


def require(found, what):
    if not found:
        import pytest

        if os.environ.get("CI") == "true":
            pytest.fail(f"CI needs {what}")
        pytest.skip(f"needs {what}")
    return found


def nsight(version=NSIGHT_VERSION):
    return require(find_nsight(version), f"Nsight Compute {version}")


def nsys():
    return next(nsight().glob("host/target-*/nsys"))


def corpus():
    return require(CORPUS.is_dir() and CORPUS, "the report corpus (NCU_MCP_CORPUS)")


def report(name):
    """The path of `nvidia:NAME`, `reports/NAME` or `exports/NAME`, as cases.json writes them."""
    if name.startswith("nvidia:"):
        return str(next(nsight().glob(f"extras/samples/*/{name.removeprefix('nvidia:')}")))
    return str(corpus() / name)


def run_ncu(*arguments, env=None):
    """What the real `ncu` prints."""
    clean = {"LC_ALL": "C", "NV_COMPUTE_PROFILER_DISABLE_STOCK_FILE_DEPLOYMENT": "1"}
    argv = [nsight() / "ncu", "--config-file", "off", *arguments]

    def ask():
        environment = os.environ | clean | (env or {})
        done = subprocess.run(argv, env=environment, capture_output=True, text=True, check=True)
        return done.stdout

    return once((argv, env), ask) if str(arguments[0]).startswith(_ABOUT_ITSELF) else ask()


def _without_corpus():
    import pytest

    return [pytest.param(None, marks=pytest.mark.needs_corpus)]


def cases(kind):
    """For `parametrize`. With no corpus, one placeholder that skips or fails by itself."""
    if not CORPUS.is_dir():
        return _without_corpus()
    return json.loads((CORPUS / "cases.json").read_text())[kind]


def corpus_files(folder):
    """For `parametrize`: the names in `reports` or `exports`."""
    if not CORPUS.is_dir():
        return _without_corpus()
    return sorted(f"{folder}/{path.name}" for path in (CORPUS / folder).iterdir())


def input_cases():
    """For `parametrize`: the cases of the small files in `inputs`."""
    if not CORPUS.is_dir():
        return _without_corpus()
    return json.loads((CORPUS / "inputs" / "cases.json").read_text())


def measured(name):
    """The path of a file in the archives of `corpus/measured`, which are unpacked once."""
    from filelock import FileLock

    is_live = name.startswith(("auto/", "check/"))
    kind = "live" if is_live else "traces" if name.endswith(".sqlite") else "reports"
    archive = corpus() / "measured" / f"{kind}.tar.xz"
    folder = TOOLS / f"measured-{kind}-{archive.stat().st_size}"
    TOOLS.mkdir(exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            draft = folder.with_name(f"{folder.name}.partial")
            shutil.unpack_archive(archive, draft, filter="data")
            draft.rename(folder)
    return str(folder / name)
