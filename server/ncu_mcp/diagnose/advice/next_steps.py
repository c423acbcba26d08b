"""What to do after reading a diagnosis."""

from collections.abc import Mapping

from ncu_mcp.account.idle import Cause
from ncu_mcp.diagnose.assessment import Assessment, gains_little
from ncu_mcp.diagnose.caveats import is_debug_build
from ncu_mcp.diagnose.figures.time_shares import idle_shares
from ncu_mcp.diagnose.gains import has_figures
from ncu_mcp.diagnose.limiter import is_whole_graph
from ncu_mcp.diagnose.profile import Profile
from ncu_mcp.diagnose.rules import RULES
from ncu_mcp.diagnose.toolchains.base import Edit
from ncu_mcp.results.phrases import factor

_TOGETHER = 1.2
_LESS_WORK = {
    "dram": "moving fewer bytes: fuse it with its producer or consumer, store a narrower type, or "
    "reuse data on the chip",
    "l2": "fewer L2 requests: larger tiles, or reuse in shared memory",
    "l1": "fewer or wider loads: reuse values from registers, and use 16-byte accesses",
    "tensor": "fewer operations or a narrower input type",
    "tmem": "larger `tcgen05` tiles, so that fewer instructions do the work",
    "link": "keeping the data on this GPU",
    "fp64": "fewer FP64 operations or lower precision",
    "math": "fewer operations on that pipe, or lower precision",
    "issue": "fewer instructions: hoist index and bounds arithmetic, use vector accesses, or give "
    "each thread more outputs",
}
_FEEDING: Mapping[Cause, tuple[Edit, str]] = {
    "data": (
        Edit.STAGES,
        "Start the copies earlier, or use a larger tile, which needs fewer bytes.",
    ),
    "barriers": (Edit.BARRIERS, "Do more between two barriers, with a tile that is deeper in K."),
    "instructions": (Edit.OVERHEAD, "Use a larger tile for each warp, or overlap them with maths."),
    "prologue": (Edit.EPILOGUE, "Loop over tiles in each block, and fetch the next one early."),
    "epilogue": (Edit.EPILOGUE, "Loop over tiles in each block, and store one during the next."),
    "last_wave": (Edit.WHOLE_WAVES, "Choose tiles that give every SM the same work."),
}


def next_steps(profile: Profile, assessment: Assessment) -> list[str]:
    if is_whole_graph(profile.launch):
        return [
            'Call `collect_profile` with `goal="auto"` and without `whole_graphs`, or run `ncu` '
            "with `--graph-profiling node`. Each of the graph's kernels is then a launch."
        ]
    steps = list(filter(None, [profile.toolchain.remark]))
    if is_debug_build(profile):
        steps.append(
            "Rebuild with `-O3 -lineinfo` instead of `-G`, and profile again before any edit."
        )
    elif not profile.toolchain.is_editable:
        steps += filter(None, [_at_the_call(profile, assessment)])
    elif assessment.findings and (assessment.plan[1:] or not gains_little(assessment.findings[0])):
        if assessment.findings[0].confidence == "low":
            way = "the capture below" if assessment.missing_sections else "`inspect_kernel`"
            steps.append(f"Before you edit, confirm the cause in the source or with {way}.")
        steps.append(_plan(assessment))
        if _lacks_lines(profile, assessment.findings[0].id):
            steps.append(f"The report has no source lines. {profile.toolchain.line_info}")
    elif step := _without_findings(profile, assessment):
        steps.append(step)
    if warning := _costly_stage(profile, assessment):
        steps.append(warning)
    if profile.account.grade == "totals" and not assessment.findings:
        steps.append(
            "This file has no code. Give the `.ncu-rep` itself, which can show more causes."
        )
    if assessment.missing_sections and not assessment.findings:
        steps.insert(0, "Run the capture below.")
    return steps


def _plan(assessment: Assessment) -> str:
    first, *later = assessment.plan
    if not later:
        return f"Fix `{first.id}`, and recapture with `baseline`."
    steps = "".join(
        f", then `{step.id}`" + (f" ({factor(step.expected)} in all)" if step.expected else "")
        for step in later
    )
    return f"Plan: fix `{first.id}`{steps}.{_together(assessment)} Recapture with `baseline`."


def _together(assessment: Assessment) -> str:
    """Where two units limit at once, the second fix is worth far more after the first."""
    first, second = assessment.plan[:2]
    alone = (first.expected or 1) * (assessment.detected[second.id].speedup.expected or 1)
    pays_together = (second.expected or 1) >= _TOGETHER * alone
    return " The first two limit side by side, so they pay together." * pays_together


def _lacks_lines(profile: Profile, finding_id: str) -> bool:
    has_lines = profile.code and profile.code.has_lines
    has_place = any(rule.blames for rule in RULES if rule.id == finding_id)
    return has_place and profile.account.has_code and not has_lines


def _at_the_call(profile: Profile, assessment: Assessment) -> str | None:
    doable = (f for f in assessment.findings if f.fix != profile.toolchain.otherwise)
    if first := next((finding for finding in doable if not gains_little(finding)), None):
        return f"Try the change under `{first.id}`, and recapture with `baseline`."
    return profile.toolchain.words[Edit.LESS_WORK] if profile.limit.limiter != "unknown" else None


def _costly_stage(profile: Profile, assessment: Assessment) -> str | None:
    """More stages are the first thing that the author of a matrix kernel tries."""
    stage = profile.stage if profile.idleness and profile.toolchain.is_editable else None
    if not stage or not 0 < stage.blocks_kept < 1:
        return None
    is_said = any(stage.cost in finding.fix for finding in assessment.findings)
    return None if is_said else f"Don't just deepen the pipeline. {stage.cost}"


def _without_findings(profile: Profile, assessment: Assessment) -> str | None:
    limiter, toolchain = profile.limit.limiter, profile.toolchain
    is_brief = has_figures(profile) and profile.is_mostly_fixed_cost
    if limiter == "launch" or (limiter == "latency" and is_brief):
        return "Give each launch more work: batch, fuse with a neighbour, or use a CUDA graph."
    if limiter in ("tensor", "tmem", "latency") and profile.is_underfed:
        shares = idle_shares(profile)
        if not shares:
            return "Per-instruction samples, with the code, would show why the tensor cores idle."
        edit, words = _FEEDING[shares[0].cause]
        return (
            f"The tensor cores lose most time {shares[0].meaning}. {toolchain.advice(edit, words)}"
        )
    if limiter in _LESS_WORK:
        lead = "If it finds no waste, what" if assessment.missing_sections else "What"
        now = " now" * (not assessment.missing_sections)
        return toolchain.advice(Edit.LESS_WORK, f"{lead} helps{now} is {_LESS_WORK[limiter]}.")
    if limiter == "latency" and not assessment.missing_sections:
        return (
            "Call `map_to_source` for the lines that warps wait on, and give each thread "
            "independent work there."
        )
    if profile.limit.waits_for_peers:
        return "Trace the ranks with `nsys profile --trace=cuda,nvtx,mpi --stats=true PROGRAM`."
    return None
