"""Markdown for `check_environment`."""

from collections.abc import Iterable

from ncu_mcp.render.text import bullets, paragraphs
from ncu_mcp.results.environment import Environment
from ncu_mcp.safe_text.quoting import code

_DOUBTS = ("gpu-not-checked", "unsupported-gpu", "old-ncu", "counters-busy")
_PERMISSION = {
    "allowed": "you may read them",
    "admin_only": "only administrators may read them",
    "unknown": "only a capture will tell whether you may read them",
}


def render_check_environment(result: Environment) -> str:
    gpus = ", ".join(
        f"{code(gpu.index)} {code(gpu.name)}{' (MIG)' * gpu.mig}" + " (hidden)" * (not gpu.visible)
        for gpu in result.gpus
    )
    facts = [
        result.ncu and f"ncu: {result.ncu_version} at {code(result.ncu, 300)}",
        result.nsys and f"nsys: {result.nsys_version} at {code(result.nsys, 300)}",
        result.driver and f"Driver: {code(result.driver)}",
        gpus and f"GPUs: {gpus}",
        (result.driver or gpus) and f"GPU counters: {_PERMISSION[result.counter_permission]}",
    ]
    problems = [(p.blocks_capture, f"{p.problem} {p.remedy}") for p in result.problems]
    return paragraphs(
        _heading(result),
        bullets(said for blocks, said in problems if blocks),
        _section("What was found", filter(None, facts)),
        _section("Good to know", (said for blocks, said in problems if not blocks)),
        None if result.can_capture else _section("What still works", result.works),
    )


def _section(title: str, items: Iterable[str]) -> str | None:
    return f"## {title}\n{listing}" if (listing := bullets(items)) else None


def _heading(result: Environment) -> str:
    if not result.can_capture:
        return "# Captures can't run on this machine"
    has_doubts = any(problem.id in _DOUBTS for problem in result.problems)
    if has_doubts or result.counter_permission != "allowed":
        return "# Ready as far as can be checked; only a capture will tell"
    return "# Ready to capture"
