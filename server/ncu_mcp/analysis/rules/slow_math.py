from ncu_mcp import metrics as m
from ncu_mcp.analysis.loads import LIMITING
from ncu_mcp.analysis.profile import Profile
from ncu_mcp.analysis.rules.base import Absent, Found, Outcome, percent, rule
from ncu_mcp.analysis.speedup import Relief
from ncu_mcp.metrics import Path
from ncu_mcp.model import Concept

# The XU pipe takes one warp instruction in the time that the schedulers can issue eight.
_ISSUES_PER_XU = 8
# A precise division or square root wraps its XU instruction in about eight more, a conversion in
# none. At four on average, a tenth of XU instructions stands for 40% of all that is issued.
_XU_SHARE, _INSTRUCTIONS_PER_CALL = 0.1, 4
# Intrinsics and hoisting typically remove half of those instructions.
_SAVED = 0.5
_PIPE = Concept("XU pipe", m.SPEED_OF_LIGHT, ("sm__inst_executed_pipe_xu" + m.ELAPSED,))


@rule("slow-math", "defect", needs=(_PIPE,), sharpened_by=(m.OPCODES,), suspected_under=("math",))
def slow_math(profile: Profile) -> Outcome:
    """Division, transcendental functions and conversions fill the XU pipe or the issue slots.

    Fires when the XU pipe is 60% busy, or when the kernel is bound by issue or arithmetic and 10%
    of its instructions go to that pipe. Integer division and modulo count: they use a reciprocal.
    """
    xu, issue = profile.loads.of_path(Path.XU), profile.loads.of_path(Path.ISSUE)
    if xu is None:
        return None
    share = xu.percent / _ISSUES_PER_XU / issue.percent if issue and issue.percent else 0.0
    compute_bound = profile.limit.limiter in ("issue", "math")
    if xu.percent < LIMITING and not (compute_bound and share >= _XU_SHARE):
        return Absent(f"the XU pipe is {xu.percent:.0f}% busy", (xu.reading,))
    left = 1 - _SAVED * min(share * _INSTRUCTIONS_PER_CALL, 0.8)
    arithmetic = (Path.ISSUE, Path.FMA, Path.OTHER_PIPE)
    return Found(
        summary=f"special functions and conversions keep the XU pipe {xu.percent:.0f}% busy",
        evidence=(xu.reading, *profile.readings(m.ISSUE_RATE)),
        severity=percent("XU pipe load", xu.percent / 100, "the pipe's load"),
        fix=_fix(profile),
        relief=Relief(
            left={Path.XU: 1 - _SAVED, **dict.fromkeys(arithmetic, left)},
            left_at_best=dict.fromkeys((Path.XU, *arithmetic), 0.2),
            time_left=1 - _SAVED,
        ),
        confidence="high" if xu.percent >= LIMITING else "medium",
    )


def _fix(profile: Profile) -> str:
    opcodes = profile.launch.opcodes
    conversions = sum(opcodes.get(name, 0) for name in ("I2F", "F2I", "F2F", "FRND"))
    if conversions > opcodes.get("MUFU", 0):
        return (
            "Most are conversions, which integer `/` and `%` also use: keep values in one "
            "type, and divide by constants or powers of two."
        )
    return (
        "Hoist reciprocals out of loops, replace `pow` by multiplies, and where accuracy "
        "allows use `__fdividef`, `__expf`, `rsqrtf` or `--use_fast_math`."
    )
