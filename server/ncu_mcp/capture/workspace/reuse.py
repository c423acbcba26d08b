"""Know when an earlier capture already answers a request. When in doubt, it doesn't."""

import hashlib
import hmac
import json
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import BaseModel, ValidationError

from ncu_mcp.capture.plan import goals
from ncu_mcp.capture.plan.commands import Plan
from ncu_mcp.capture.plan.options import capture_options
from ncu_mcp.capture.workspace.folders import RECORD_SUFFIX, Workspace
from ncu_mcp.capture.workspace.inputs import input_states
from ncu_mcp.report.suffixes import REPORT_SUFFIX
from ncu_mcp.safe_text.quoting import code

_COLLECTION_FLAGS = ("--set", "--section", "--metrics", "--import-source")
_SHELL_BOOKKEEPING = ("_", "PWD", "OLDPWD", "SHLVL")


class _Record(BaseModel):
    """Saved beside a report. The command and environment are in it only as a salted hash."""

    version: Literal[1] = 1
    salt: str
    call: str = ""
    inputs: str
    report: list[int]  # sizes and times: a replaced report is not the one recorded
    full: bool
    sections: list[str]
    metrics: list[str]
    source: bool


class Fingerprint(NamedTuple):
    call: bytes  # the command, its filter and how it is measured
    inputs: bytes | None  # all else that decides the result; None if that can't be known


def fingerprint(plan: Plan, workspace: Workspace) -> Fingerprint:
    call, files = _call(plan, workspace), input_states(plan.request, workspace)
    if files is None:
        return Fingerprint(call, None)
    inputs = [
        workspace.setting.ncu and workspace.setting.ncu.version,
        [workspace.machine.driver, *(gpu.uuid for gpu in workspace.machine.visible)],
        sorted(item for item in workspace.env.items() if item[0] not in _SHELL_BOOKKEEPING),
        files,
    ]
    return Fingerprint(call, call + json.dumps(inputs).encode())


def remember(plan: Plan, known: Fingerprint) -> None:
    salt = secrets.token_hex(16)
    record = _Record(
        salt=salt,
        call=_digest(salt, known.call),
        inputs=_digest(salt, known.inputs) if known.inputs else "",
        report=_report_state(plan.report),
        full=plan.request.goal == "full",
        sections=list(plan.request.all_sections),
        metrics=list(plan.request.metrics),
        source=plan.request.imports_source,
    )
    stem = plan.report.name.removesuffix(REPORT_SUFFIX)
    with plan.report.with_name(stem + RECORD_SUFFIX).open("x", encoding="utf-8") as file:
        file.write(record.model_dump_json())


def find_reusable(plan: Plan, known: Fingerprint) -> Path | None:
    for report, record in _covering(plan):
        if known.inputs and record.inputs == _digest(record.salt, known.inputs):
            return report
    return None


def earlier_note(plan: Plan, workspace: Workspace) -> Iterator[str]:
    """Name the latest report of the same call, which may or may not be out of date."""
    call = _call(plan, workspace)
    alike = [path for path, record in _covering(plan) if record.call == _digest(record.salt, call)]
    if alike:
        latest = max(alike, key=lambda path: path.stat().st_mtime_ns)
        yield (
            f"{code(latest, 300)} is an earlier capture of this command and filter. To see what "
            "changed, give it to `compare_reports` as `before`."
        )


def _call(plan: Plan, workspace: Workspace) -> bytes:
    request = plan.request
    return json.dumps(
        [
            [list(request.launcher), list(request.command), str(workspace.cwd)],
            [option for option in capture_options(request) if option[0] not in _COLLECTION_FLAGS],
            [request.communicator, request.mps_clients],
        ]
    ).encode()


def _covering(plan: Plan) -> Iterator[tuple[Path, _Record]]:
    """The intact reports beside the plan's that hold all that it would collect."""
    for path in sorted(plan.report.parent.glob(f"*{RECORD_SUFFIX}")):
        stem = path.name.removesuffix(RECORD_SUFFIX)
        report = path.with_name(stem + REPORT_SUFFIX * (plan.report.suffix == REPORT_SUFFIX))
        try:
            record = _Record.model_validate_json(path.read_bytes())
            is_intact = record.report == _report_state(report)
        except (OSError, ValidationError):
            continue
        if is_intact and _covers(record, plan):
            yield report, record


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
