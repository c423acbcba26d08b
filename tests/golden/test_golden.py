"""Whole Markdown replies against the files in replies/. `--update-golden` rewrites them."""

import re
from pathlib import Path

import pytest

from ncu_mcp.frontends.tools import TOOLS
from ncu_mcp.watcher import Watcher
from tests.support import real
from tests.support.installs import ROOT

REPLIES = Path(__file__).parent / "replies"
PAIRS = [
    ("addConstDouble3", "addConstDouble", "uncoalesced-global"),
    ("transposeCoalesced", "transposeNoBankConflicts", "shared-bank-conflicts"),
    ("sobelDouble", "sobelFloat", "fp64-arithmetic"),
]
NAMES = [name for slow, fast, _ in PAIRS for name in (slow, fast)]
KINDS = ["csv", "ncu-rep"]

BLOCK = re.compile(r"^```(\w*)\n(.*?)\n```$", re.MULTILINE | re.DOTALL)
# A listing's row starts with its line number, or with its share and address.
LISTED_ROW = re.compile(r"^([> ] *\d+(?= |$)| *<?\d+% +0x\w+)?.*$", re.MULTILINE)
SPAN = re.compile(r"(?<!`)`([^`\n]+)`(?!`)")


def report(name, kind):
    if kind == "csv":
        return str(ROOT / f"examples/reports/{name}.csv")
    return real.report(f"nvidia:{name}.ncu-rep")


def without_code(reply, code):
    """NVIDIA's source and SASS are not ours to commit. Bare names and line numbers stay."""
    theirs = [*code.sources.values(), *(i.sass or "" for i in code.instructions)]
    squeezed = "".join("".join(theirs).split())

    def span(found):
        text = found[1].removesuffix("…")
        is_theirs = not text.isidentifier() and "".join(text.split()) in squeezed
        return "`<code>`" if is_theirs else found[0]

    def block(found):
        if found[1] in ("sh", "json"):
            return found[0]
        return f"```{found[1]}\n" + LISTED_ROW.sub(r"\1 <code>", found[2]) + "\n```"

    return SPAN.sub(span, BLOCK.sub(block, reply))


@pytest.fixture
def check(session, request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # an empty checkout, so that all text is the report's copy
    monkeypatch.delenv("CLAUDE_PROJECT_DIR", raising=False)

    def check(tool_name, case, **arguments):
        tool = next(tool for tool in TOOLS if tool.name == tool_name)
        _, reply = tool.call(session, arguments, Watcher())
        reply = re.sub(r"\br-[0-9a-f]{12}\b", "<id>", reply)
        reply = reply.replace(str(tmp_path.resolve()), "<root>")
        reply = re.sub(r"`/[^`]*/(?=[^`/]+`)", "`<folder>/", reply)
        for path in filter(None, map(arguments.get, ("report", "before", "after"))):
            reply = without_code(reply, session.reports.open(path).reader.code(0))
        golden = REPLIES / tool_name / f"{case}.md"
        if request.config.getoption("--update-golden"):
            golden.parent.mkdir(parents=True, exist_ok=True)
            golden.write_text(reply + "\n", encoding="utf-8")
        assert reply + "\n" == golden.read_text(encoding="utf-8"), "see --update-golden"

    return check


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("tool", ["diagnose", "import_report"])
def test_one_report(check, tool, name, kind):
    check(tool, f"{name}-{kind}", report=report(name, kind))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("slow", "fast"), [pair[:2] for pair in PAIRS])
def test_compare_reports(check, slow, fast, kind):
    check("compare_reports", f"{slow}-{kind}", before=report(slow, kind), after=report(fast, kind))


@pytest.mark.parametrize(
    ("slow", "finding"), [(slow, finding) for slow, _, its in PAIRS for finding in (None, its)]
)
def test_map_to_source(check, slow, finding):
    case = f"{slow}-{finding or 'time'}"
    check("map_to_source", case, report=report(slow, "ncu-rep"), finding=finding)
