"""What `map_to_source` must say about the limits of its answer, and how to lift them."""

from math import sqrt

from ncu_mcp.account.measures import Blamed
from ncu_mcp.capture.plan.suggest import suggest_capture
from ncu_mcp.diagnose.caveats import ENOUGH_SAMPLES
from ncu_mcp.report.model import LaunchInfo, Report
from ncu_mcp.results.base import Caveat, NextCapture
from ncu_mcp.results.source import MappedFile
from ncu_mcp.safe_text.quoting import code
from ncu_mcp.source.checkout import MOST_FOLDERS, Checkout, path_parts
from ncu_mcp.source.files import SourceFile, SourceLine
from ncu_mcp.source.history import IN_DOUBT, Past
from ncu_mcp.source.inlining import Owner, owner_of
from ncu_mcp.source.ranking import Ranking

_SAMPLING_PASSES = 20  # the most that ncu allows
_MOST_CANDIDATES = 5
_MOST_NAMED = 3
_COMMIT_DIGITS = 10
_SECTIONS = ("SourceCounters",)


def source_capture(report: Report, launch: LaunchInfo, reason: str) -> NextCapture:
    return suggest_capture(report, launch, _SECTIONS, reason, import_source=True)


def few_samples(
    ranking: Ranking, report: Report, launch: LaunchInfo, *, by_time: bool
) -> tuple[Caveat, NextCapture] | None:
    samples = ranking.profile.account.samples
    if samples >= ENOUGH_SAMPLES or not by_time:
        return None
    if isinstance(ranking.measure, Blamed) and samples:
        message = (
            f"The warps were sampled only {samples:.0f} times, which is too few to rank lines: a "
            f"share can be off by {min(100 / sqrt(samples), 100):.0f} percentage points."
        )
    else:
        message = "The report has no samples of the warps, so it can't say where the time goes."
    capture = suggest_capture(
        report,
        launch,
        _SECTIONS,
        "For more samples, give the kernel a larger problem, or sample faster over more passes.",
        import_source=True,
        extra={"warp_sampling_interval": 0, "warp_sampling_passes": _SAMPLING_PASSES},
    )
    return Caveat(id="few-samples", message=message), capture


def chain_caveat(ranking: Ranking, shown: int) -> Caveat | None:
    code = ranking.profile.code
    if any(len(instruction.frames) > 1 for instruction in code.instructions):
        return None
    problem = code.chain_problem
    # With no chain anywhere, a second file or a header shows that something was inlined.
    files = {instruction.frames[0].file for instruction in code.instructions if instruction.frames}
    is_foreign = any(owner_of(line.frame.file) is not Owner.USER for line in ranking.lines[:shown])
    if not problem and (len(files) > 1 or is_foreign):
        problem = "The report doesn't record where inlined code was called from."
    if not problem:
        return None
    return Caveat(
        id="no-inlining-chain",
        message=f"{problem} If a line is in a helper function, look at its callers too.",
    )


def line_note(file: SourceFile, line: SourceLine) -> str | None:
    """How far a line's number and text can be trusted, in the few words that `diagnose` has."""
    if file.past and file.recovered and line.text is not None:
        first, *others = file.past.revisions
        commit = "git history" if others else f"commit {first.commit[:_COMMIT_DIGITS]}"
        if not file.current:
            return f"since removed or rewritten; as in {commit}, matched by size"
        origin = "edited since; text" if line.is_edited else "followed"
        return f"{origin} from {commit}, matched by size"
    if line.is_edited:
        return "edited since the capture"
    if (file.state == "mismatched" or file.recovered) and line.text is None:
        return "its number at build time; the file has changed"
    return "text unverified" if file.state in ("unverified", "mismatched") else None


def describe_file(file: SourceFile, checkout: Checkout | None) -> MappedFile:
    fallback = "the text is the report's copy" if file.embedded else "its text can't be shown"
    if file.recovered:
        fallback = "the text is from git"
    revisions = file.past.revisions if file.past else ()
    translated = "Line numbers are translated to your file."
    match file.state:
        case _ if file.recovered and file.current:
            note = f"It has changed or moved since the build. {translated}"
        case "not_found" if revisions:
            note = "It was removed or rewritten after the build, so line numbers are the build's."
        case "same":
            note = "It matches the copy in the report."
        case "differs":
            note = f"It differs from the copy that was profiled. {translated}"
        case "unverified":
            size = ", though its size is that of the compiled file" * file.has_compiled_size
            note = f"Its text is unverified, as the report has no copy to compare it with{size}."
        case "mismatched" if file.anchor:
            note = (
                "It has changed since the build, and the report has no copy. The kernel is as long "
                "as it was, so lines are counted from the kernel's start. Their text is unverified."
            )
        case "mismatched":
            note = (
                "It has changed since the build (its size differs), and the report has no copy. "
                "Line numbers are those of the build, so their text would be unverified and is "
                "left out. Capture again with the source imported."
            )
        case "misfiled":
            note = (
                "It doesn't mention the kernel's function, so the compiler recorded the wrong "
                "file. Look for these line numbers in the file that defines that function."
            )
        case "ambiguous":
            note = f"{len(file.candidates)} files fit, so {fallback}. Narrow `source_root` to one."
        case "not_found" if checkout is None:
            note = f"No folder was searched, so {fallback}. Give your checkout as `source_root`."
        case "not_found":
            limit = f"the first {MOST_FOLDERS:,} folders of " * checkout.is_partly_searched
            note = f"It is not in {limit}`source_root`, so {fallback}."
    return MappedFile(
        file=file.name,
        recorded="/" * file.recorded.startswith("/") + "/".join(path_parts(file.recorded)),
        state=file.state,
        embedded=file.embedded is not None,
        note=f"{note} {_history_note(file, file.past)}".rstrip() if file.past else note,
        revisions=list(revisions[:_MOST_CANDIDATES]),
        matched_by=("text" if file.embedded else "size") if revisions else None,
        candidates=list(file.candidates[:_MOST_CANDIDATES]),
    )


def _history_note(file: SourceFile, past: Past) -> str:
    if not past.revisions:
        if past.problem:
            return f"No commit was found for it: {past.problem}."
        if file.state == "not_found":
            return ""
        return "No commit here matches, so it may have had uncommitted edits."
    names = [
        f"{code(revision.commit[:_COMMIT_DIGITS])} ({revision.date}"
        + (")" if revision.file == file.name else f", as {code(revision.file, 100)})")
        for revision in past.revisions[:_MOST_NAMED]
    ]
    if file.embedded:
        return f"The profiled text is that of commit {names[0]}."
    partial = f" Others may fit too: {past.problem}." if past.problem else ""
    if len(names) == 1:
        return (
            f"It was probably built as in commit {names[0]}: that version has the compiled size, "
            f"but the report has no copy to confirm its text.{partial}"
        )
    return (
        f"{len(past.revisions)} versions in git have the compiled size, and the report has no "
        f"copy to tell them apart. The newest are in commits {', '.join(names)}. Only lines on "
        f"which they all agree are shown; `{IN_DOUBT}` stands for the others.{partial}"
    )
