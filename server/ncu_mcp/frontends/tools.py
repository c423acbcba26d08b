"""The table of tools from which the MCP server and the CLI are both built.

A tool is the function of that name in `ncu_mcp.api`. Its first parameter is the `Session`, its
docstring is the description, and a keyword-only `watcher` marks it as long-running.
"""

import inspect
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeVar

from msgspec import Struct

from ncu_mcp.errors import NcuMcpError, nearest
from ncu_mcp.safe_text.quoting import code
from ncu_mcp.session import Session
from ncu_mcp.watcher import Watcher

if TYPE_CHECKING:  # the command line starts to read a report before it imports pydantic
    from pydantic import BaseModel

    from ncu_mcp.results.base import Result

Effect = Literal["reads", "writes_new_files", "controls_job", "runs_program"]
Format = Literal["markdown", "json"]
ResultT = TypeVar("ResultT", bound="Result")


class _Parts(NamedTuple):
    operation: Callable[..., "Result"]
    render: Callable[[Any], str]


class Tool(Struct, frozen=True, dict=True):
    name: str
    load: Callable[[], _Parts]  # imports on first use, so that a command starts fast
    effect: Effect = "reads"
    needs_code: bool = False  # that of one launch, which can then be read ahead

    @property
    def operation(self) -> Callable[..., "Result"]:
        return self.load().operation

    @property
    def description(self) -> str:
        paragraphs = (inspect.getdoc(self.operation) or "").split("\n\n")
        return "\n".join(" ".join(paragraph.split()) for paragraph in paragraphs)

    @property
    def is_long(self) -> bool:
        return "watcher" in inspect.signature(self.operation).parameters

    @property
    def waits_for_a_job(self) -> bool:
        """Such a call is mostly idle, where any other works on a report."""
        return self.effect in ("runs_program", "controls_job")

    @cached_property
    def arguments(self) -> type["BaseModel"]:
        from pydantic import create_model

        parameters = list(inspect.signature(self.operation).parameters.values())[1:]
        fields: dict[str, Any] = {
            p.name: (p.annotation, ... if p.default is p.empty else p.default)
            for p in parameters
            if p.kind is not p.KEYWORD_ONLY
        }
        return create_model(self.name, **fields, format=(Format, "markdown"))

    @cached_property
    def schema(self) -> dict[str, Any]:
        """The arguments' JSON schema, without `anyOf`, which some clients drop."""
        full = self.arguments.model_json_schema()
        properties = {name: _flatten(field) for name, field in full["properties"].items()}
        required = {"required": full["required"]} if "required" in full else {}
        return {"type": "object", "properties": properties, **required}

    def call(
        self, session: Session, arguments: Mapping[str, Any], watcher: Watcher
    ) -> tuple["Result", str]:
        """Return the result, and its text in the format asked for. Raises only NcuMcpError."""
        values = self._validate(arguments)
        as_json = values.pop("format") == "json"
        if self.is_long:
            values["watcher"] = watcher
        try:
            result = self.operation(session, **values)
            return result, result.model_dump_json() if as_json else self.load().render(result)
        except NcuMcpError:
            raise
        except OSError as error:
            raise NcuMcpError(
                f"{code(error, 300)}.", "Check the path and its permissions."
            ) from error
        except Exception as error:
            from ncu_mcp.frontends.faults import log_fault

            log_fault(self.name, error)
            raise NcuMcpError(
                f"{self.name} met an unexpected {type(error).__name__}.",
                "This is a fault in ncu-mcp: please report it with the input that caused it, "
                "and the traceback on standard error.",
            ) from error

    def _validate(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        from pydantic import ValidationError

        valid = list(self.arguments.model_fields)
        for name in arguments:
            if name not in valid:
                guess = nearest(name, valid)
                raise NcuMcpError(
                    f"{self.name} has no argument {code(name, 80)}.",
                    f"Did you mean {code(guess, 300)}?"
                    if guess
                    else f"It takes: {', '.join(valid)}.",
                )
        if holding := [name for name, value in arguments.items() if _holds_nul(value)]:
            raise NcuMcpError(f"`{holding[0]}` holds a NUL character.", "Remove it and call again.")
        given = {name: value for name, value in arguments.items() if value is not None}
        try:
            return dict(self.arguments.model_validate(given))
        except ValidationError as error:
            # Values are left out: they may be environment secrets.
            faults = "; ".join(f"{e['loc'][0]}: {e['msg']}" for e in error.errors()[:5])
            raise NcuMcpError(
                f"Invalid arguments for {self.name}. {faults}.", "Correct them and call again."
            ) from None


def _holds_nul(value: object) -> bool:
    """No path, option or variable can hold one, and the system calls raise on it."""
    if isinstance(value, dict):
        return _holds_nul([*value, *value.values()])
    if isinstance(value, list | tuple):
        return any(map(_holds_nul, value))
    return isinstance(value, str) and "\0" in value


def _flatten(field: dict[str, Any]) -> dict[str, Any]:
    choices = [choice for choice in field.get("anyOf", ()) if choice != {"type": "null"}]
    merged = (choices[0] if choices else {}) | field
    return {k: v for k, v in merged.items() if k not in ("anyOf", "title") and v is not None}


def _pair(operation: Callable[..., ResultT], render: Callable[[ResultT], str]) -> _Parts:
    """Has mypy check that the renderer takes what the operation returns."""
    return _Parts(operation, render)


def _import_report() -> _Parts:
    from ncu_mcp.api.overview import import_report
    from ncu_mcp.render.markdown.overview import render_import_report

    return _pair(import_report, render_import_report)


def _diagnose() -> _Parts:
    from ncu_mcp.api.diagnosis import diagnose
    from ncu_mcp.render.markdown.diagnosis import render_diagnose

    return _pair(diagnose, render_diagnose)


def _map_to_source() -> _Parts:
    from ncu_mcp.api.source import map_to_source
    from ncu_mcp.render.markdown.source import render_map_to_source

    return _pair(map_to_source, render_map_to_source)


def _inspect_kernel() -> _Parts:
    from ncu_mcp.api.inspection import inspect_kernel
    from ncu_mcp.render.markdown.inspection import render_inspect_kernel

    return _pair(inspect_kernel, render_inspect_kernel)


def _compare_reports() -> _Parts:
    from ncu_mcp.api.comparison import compare_reports
    from ncu_mcp.render.markdown.comparison import render_compare_reports

    return _pair(compare_reports, render_compare_reports)


def _query_metrics() -> _Parts:
    from ncu_mcp.api.query import query_metrics
    from ncu_mcp.render.markdown.query import render_query_metrics

    return _pair(query_metrics, render_query_metrics)


def _check_claims() -> _Parts:
    from ncu_mcp.api.claims import check_claims
    from ncu_mcp.render.markdown.claims import render_check_claims

    return _pair(check_claims, render_check_claims)


def _export_raw() -> _Parts:
    from ncu_mcp.api.export import export_raw
    from ncu_mcp.render.markdown.export import render_export_raw

    return _pair(export_raw, render_export_raw)


def _collect_profile() -> _Parts:
    from ncu_mcp.api.capture import collect_profile
    from ncu_mcp.render.markdown.capture import render_collect_profile

    return _pair(collect_profile, render_collect_profile)


def _capture_status() -> _Parts:
    from ncu_mcp.api.capture import capture_status
    from ncu_mcp.render.markdown.capture import render_capture_status

    return _pair(capture_status, render_capture_status)


def _check_environment() -> _Parts:
    from ncu_mcp.api.environment import check_environment
    from ncu_mcp.render.markdown.environment import render_check_environment

    return _pair(check_environment, render_check_environment)


TOOLS = (
    Tool("import_report", _import_report),
    Tool("diagnose", _diagnose, needs_code=True),
    Tool("map_to_source", _map_to_source, needs_code=True),
    Tool("inspect_kernel", _inspect_kernel, needs_code=True),
    Tool("compare_reports", _compare_reports, needs_code=True),
    Tool("query_metrics", _query_metrics),
    Tool("check_claims", _check_claims),
    Tool("export_raw", _export_raw, "writes_new_files"),
    Tool("collect_profile", _collect_profile, "runs_program"),
    Tool("capture_status", _capture_status, "controls_job"),
    Tool("check_environment", _check_environment),
)
