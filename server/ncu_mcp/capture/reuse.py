"""Know when an earlier capture already answers a request. When in doubt, it doesn't."""

import hashlib
import hmac
import json
import secrets
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from ncu_mcp.capture import goals
from ncu_mcp.capture.inputs import input_states
from ncu_mcp.capture.options import capture_options
from ncu_mcp.capture.plan import REPORT_SUFFIX, Plan
from ncu_mcp.capture.workspace import RECORD_SUFFIX, Workspace

_COLLECTION_FLAGS = ("--set", "--section", "--metrics", "--import-source")
_SHELL_BOOKKEEPING = ("_", "PWD", "OLDPWD", "SHLVL")


class _Record(BaseModel):
    """Saved beside a report. The command and environment are in it only as a salted hash."""

    version: Literal[1] = 1
    salt: str
    inputs: str
    report: list[int]  # sizes and times: a replaced report is not the one recorded
    full: bool
    sections: list[str]
    metrics: list[str]
    source: bool


def fingerprint(plan: Plan, workspace: Workspace) -> bytes | None:
    """Everything but the sections that decides a capture's result; None if it can't be known."""
    request = plan.request
    files = input_states(request, workspace)
    if files is None:
        return None
    return json.dumps(
        [
            [list(request.launcher), list(request.command), str(workspace.cwd)],
            [option for option in capture_options(request) if option[0] not in _COLLECTION_FLAGS],
            [request.communicator, request.mps_clients],
            workspace.setting.ncu and workspace.setting.ncu.version,
            sorted(item for item in workspace.env.items() if item[0] not in _SHELL_BOOKKEEPING),
            files,
        ]
    ).encode()


def remember(plan: Plan, inputs: bytes) -> None:
    salt = secrets.token_hex(16)
    record = _Record(
        salt=salt,
        inputs=_digest(salt, inputs),
        report=_report_state(plan.report),
        full=plan.request.goal == "full",
        sections=list(plan.request.all_sections),
        metrics=list(plan.request.metrics),
        source=plan.request.imports_source,
    )
    stem = plan.report.name.removesuffix(REPORT_SUFFIX)
    with plan.report.with_name(stem + RECORD_SUFFIX).open("x", encoding="utf-8") as file:
        file.write(record.model_dump_json())


def find_reusable(plan: Plan, inputs: bytes) -> Path | None:
    for path in sorted(plan.report.parent.glob(f"*{RECORD_SUFFIX}")):
        stem = path.name.removesuffix(RECORD_SUFFIX)
        report = path.with_name(stem + REPORT_SUFFIX * (plan.report.suffix == REPORT_SUFFIX))
        try:
            record = _Record.model_validate_json(path.read_bytes())
            is_intact = record.report == _report_state(report)
        except (OSError, ValidationError):
            continue
        if is_intact and _covers(record, plan) and record.inputs == _digest(record.salt, inputs):
            return report
    return None


def _covers(record: _Record, plan: Plan) -> bool:
    request = plan.request
    # What `full` holds differs by version, but always includes the `source` goal's sections.
    held = {*record.sections, *(goals.SECTIONS["source"] if record.full else ())}
    return (
        set(request.all_sections) <= held
        and set(request.metrics) <= set(record.metrics)
        and record.full >= (request.goal == "full")
        and record.source >= request.imports_source
    )


def _digest(salt: str, inputs: bytes) -> str:
    return hmac.new(salt.encode(), inputs, hashlib.sha256).hexdigest()


def _report_state(report: Path) -> list[int]:
    files = sorted(report.glob(f"*{REPORT_SUFFIX}")) if report.is_dir() else [report]
    return [n for file in files for n in (file.stat().st_size, file.stat().st_mtime_ns)]
