"""Markdown for `check_environment`."""

from ncu_mcp.quoting import code
from ncu_mcp.render.text import bullets, paragraphs
from ncu_mcp.results.environment import Environment

_DOUBTS = ("gpu-not-checked", "unsupported-gpu", "old-ncu", "counters-busy")
_PERMISSION = {
    "allowed": "allowed",
    "admin_only": "administrators only",
    "unknown": "not known until a capture is tried",
}


def render_check_environment(result: Environment) -> str:
    gpus = ", ".join(
        f"{code(gpu.index)} {code(gpu.name)}{' (MIG)' * gpu.mig}" + " (hidden)" * (not gpu.visible)
        for gpu in result.gpus
    )
    facts = [
        f"ncu: {result.ncu_version} at {code(result.ncu, 300)}" if result.ncu else "ncu: not found",
        f"Driver: {code(result.driver) if result.driver else 'not found'}",
        f"GPUs: {gpus or 'none listed'}",
        f"Counter permission: {_PERMISSION[result.counter_permission]}",
        f"MIG: {'yes' if result.mig else 'no'}. WSL: {'yes' if result.wsl else 'no'}",
    ]
    problems = [f"{problem.problem} {problem.remedy}" for problem in result.problems]
    return paragraphs(
        _heading(result),
        bullets(facts),
        "## To fix or to know\n" + bullets(problems) if problems else None,
        "## What works\n" + bullets(result.works),
    )


def _heading(result: Environment) -> str:
    if not result.can_capture:
        return "# Captures can't run on this machine"
    has_doubts = any(problem.id in _DOUBTS for problem in result.problems)
    if has_doubts or result.counter_permission != "allowed":
        return "# Ready as far as can be checked; only a capture will tell"
    return "# Ready to capture"
