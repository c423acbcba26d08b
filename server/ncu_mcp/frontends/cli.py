"""The command line: `serve`, and a subcommand for each tool."""

import os
import signal
import sys
import tempfile
from pathlib import Path
from typing import Any

import click

from ncu_mcp import __version__
from ncu_mcp.errors import NcuMcpError, nearest
from ncu_mcp.frontends import startup, terminal
from ncu_mcp.frontends.head_start import reading_ahead
from ncu_mcp.frontends.tools import TOOLS, Tool
from ncu_mcp.session import Session

EXIT_FAILED_CHECK = 3  # 1 is an error and 2 is bad usage

_TYPES: dict[str, Any] = {"string": str, "integer": int, "number": float}


class _Commands(click.Group):
    """Builds a tool's subcommand on demand, so that only that tool's code is imported."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*(tool.name for tool in TOOLS), *super().list_commands(ctx)]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if tool := _tool_named(cmd_name):
            return _command(tool)
        command = super().get_command(ctx, cmd_name)
        if command is None and (guess := nearest(cmd_name, self.list_commands(ctx))):
            ctx.fail(f"No such command {cmd_name!r}. Did you mean {guess!r}?")
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if (tool := _tool_named(args[0])) and not ctx.resilient_parsing:
            _unwind_on_signals()
            session = ctx.ensure_object(Session)
            if not tool.waits_for_a_job:
                startup.import_lightly()
                ctx.with_resource(reading_ahead(session, args[1:], needs_code=tool.needs_code))
        return super().resolve_command(ctx, args)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="ncu-mcp")
def main() -> None:
    """Explain slow CUDA kernels from Nsight Compute reports."""


@main.command()
def serve() -> None:
    """Speak MCP on stdio."""
    from ncu_mcp.frontends import mcp_server

    mcp_server.serve()


@main.command("install-skill")
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
def install_skill(folder: Path) -> None:
    """Copy the skill into FOLDER/ncu-cuda-profiling, such as ~/.claude/skills."""
    from ncu_mcp.frontends import skill

    try:
        click.echo(f"Installed the skill in {skill.install(Path(os.path.expanduser(folder)))}")
    except (NcuMcpError, OSError) as error:
        raise click.ClickException(str(error)) from None


def _tool_named(name: str) -> Tool | None:
    return next((tool for tool in TOOLS if tool.name == name.replace("-", "_")), None)


def _command(tool: Tool) -> click.Command:
    required = tool.schema.get("required", [])
    parameters: list[click.Parameter] = [
        _argument(name, field) if name in required else _option(name, field)
        for name, field in tool.schema["properties"].items()
    ]

    def run(**given: Any) -> None:
        _run(tool, {name: value for name, value in given.items() if value not in (None, ())})

    return click.Command(tool.name, params=parameters, callback=run, help=tool.description)


def _argument(name: str, field: dict[str, Any]) -> click.Argument:
    if field["type"] == "array":
        return click.Argument([name], nargs=-1, required=True)
    return click.Argument([name], callback=_read_dash)


def _option(name: str, field: dict[str, Any]) -> click.Option:
    flag = "--" + name.replace("_", "-")
    help_text = field.get("description", "")
    if field.get("default") not in (None, False):
        help_text += f" [default: {field['default']}]"
    if field["type"] == "boolean":
        return click.Option([f"{flag}/--no-{flag[2:]}"], default=None, help=help_text)
    if field["type"] == "object":
        return click.Option(
            [flag], multiple=True, metavar="NAME=VALUE", callback=_read_pairs, help=help_text
        )
    item = field.get("items", field)
    kind = click.Choice(item["enum"]) if "enum" in item else _TYPES[item["type"]]
    return click.Option([flag], type=kind, multiple="items" in field, help=help_text)


def _read_dash(_: click.Context, __: click.Parameter, value: str) -> str:
    if value != "-":
        return value
    from ncu_mcp.report.readers.formats import text_of

    try:
        return text_of(sys.stdin.buffer)
    except NcuMcpError as error:
        raise click.ClickException(str(error)) from None


def _read_pairs(
    _: click.Context, __: click.Parameter, pairs: tuple[str, ...]
) -> dict[str, str] | None:
    if any("=" not in pair for pair in pairs):
        raise click.BadParameter("write each one as NAME=VALUE")
    return dict(pair.split("=", 1) for pair in pairs) or None


def _unwind_on_signals() -> None:
    """On these too, so that closing the session ends a running capture."""
    for name in ("SIGTERM", "SIGHUP"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), lambda number, _: sys.exit(128 + number))


def _run(tool: Tool, arguments: dict[str, Any]) -> None:
    session: Session = click.get_current_context().obj
    try:
        with session, terminal.watcher(show_progress=tool.waits_for_a_job) as watcher:
            result, text = tool.call(session, arguments, watcher)
    except NcuMcpError as error:
        raise click.ClickException(str(error)) from None
    terminal.show(text, is_markdown=arguments.get("format") != "json")
    if result.png:
        with tempfile.NamedTemporaryFile(prefix="ncu-chart-", suffix=".png", delete=False) as file:
            file.write(result.png)
        click.echo(f"The chart is in {file.name}", err=True)
    if result.fails_check:
        sys.exit(EXIT_FAILED_CHECK)
