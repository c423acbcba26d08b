"""The table of tools from which the MCP server and the CLI are both built.

A tool is the function of that name in `ncu_mcp.api`. Its first parameter is the `Session`, its
docstring is the description, and a keyword-only `watcher` marks it as long-running.
"""

import inspect
import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, cast

from pydantic import BaseModel, ValidationError, create_model

from ncu_mcp.errors import NcuMcpError, nearest
from ncu_mcp.quoting import code
from ncu_mcp.results.base import Result
from ncu_mcp.session import Session
from ncu_mcp.watcher import Watcher

Effect = Literal["reads", "writes_new_files", "controls_job", "runs_program"]
Format = Literal["markdown", "json"]


@dataclass(frozen=True)
class Tool:
    name: str
    # In both `api` and `render.markdown`. Imported on first use, so that a command starts fast.
    module: str
    effect: Effect = "reads"

    @cached_property
    def operation(self) -> Callable[..., Result]:
        function = pkgutil.resolve_name(f"ncu_mcp.api.{self.module}:{self.name}")
        return cast(Callable[..., Result], function)

    @property
    def description(self) -> str:
        paragraphs = (inspect.getdoc(self.operation) or "").split("\n\n")
        return "\n".join(" ".join(paragraph.split()) for paragraph in paragraphs)

    @property
    def is_long(self) -> bool:
        return "watcher" in inspect.signature(self.operation).parameters

    @cached_property
    def arguments(self) -> type[BaseModel]:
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
    ) -> tuple[Result, str]:
        """Return the result, and its text in the format asked for. Raises only NcuMcpError."""
        values = self._validate(arguments)
        as_json = values.pop("format") == "json"
        if self.is_long:
            values["watcher"] = watcher
        try:
            result = self.operation(session, **values)
            return result, result.model_dump_json() if as_json else self._markdown(result)
        except NcuMcpError:
            raise
        except OSError as error:
            raise NcuMcpError(
                f"{code(error, 300)}.", "Check the path and its permissions."
            ) from error
        except Exception as error:
            raise NcuMcpError(
                f"{self.name} met an unexpected {type(error).__name__}.",
                "This is a fault in ncu-mcp: please report it with the input that caused it.",
            ) from error

    def _markdown(self, result: Result) -> str:
        render = pkgutil.resolve_name(f"ncu_mcp.render.markdown.{self.module}:render_{self.name}")
        return str(render(result))

    def _validate(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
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


TOOLS = (
    Tool("import_report", "overview"),
    Tool("diagnose", "diagnosis"),
    Tool("map_to_source", "source"),
    Tool("compare_reports", "comparison"),
    Tool("query_metrics", "query"),
    Tool("check_claims", "claims"),
    Tool("export_raw", "export", "writes_new_files"),
    Tool("collect_profile", "capture", "runs_program"),
    Tool("capture_status", "capture", "controls_job"),
    Tool("check_environment", "environment"),
)
