"""Markdown for `check_environment`."""

from ncu_mcp.quoting import code
from ncu_mcp.render.text import bullets, paragraphs
from ncu_mcp.results.environment import Environment

_PERMISSION = {
    "allowed": "allowed",
    "admin_only": "administrators only",
    "unknown": "not known until a capture is tried",
}


def render_check_environment(result: Environment) -> str:
    gpus = ", ".join(
        f"{code(gpu.index)} {code(gpu.name)}{' (MIG)' * gpu.mig}" for gpu in result.gpus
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
        "# Ready to capture" if result.can_capture else "# Captures can't run on this machine",
        bullets(facts),
        "## To fix or to know\n" + bullets(problems) if problems else None,
        "## What works\n" + bullets(result.works),
    )
