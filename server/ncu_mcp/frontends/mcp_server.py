"""The MCP front end: the only module that imports `mcp`."""

import asyncio
import json
import os
import signal
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import anyio
from mcp import types
from mcp.server import MCPServer
from mcp.server.mcpserver import Context, Image
from mcp.server.mcpserver.resources import TextResource
from mcp.shared.exceptions import MCPError
from pydantic import ValidationError

from ncu_mcp import __version__
from ncu_mcp.errors import NcuMcpError, nearest
from ncu_mcp.frontends import skill
from ncu_mcp.frontends.project_folder import project_folder
from ncu_mcp.frontends.threads import Turns, in_own_thread
from ncu_mcp.frontends.tools import TOOLS, Tool
from ncu_mcp.safe_text.quoting import code
from ncu_mcp.session import Session
from ncu_mcp.watcher import Watcher

# Clients give up on a call after about 60 s; this leaves time to import a report and reply.
_PATIENCE_S = 40.0
# Python runs one at a time, so more would only add memory. A few let short calls pass a long one.
_ANALYSES_AT_ONCE = 3
_ROOTS = "roots"
_ROOTS_WAIT_S = 5.0
_STATELESS_PROTOCOL = "2026-07-28"  # from which a server sends no requests of its own


class _Server(MCPServer[None]):
    """Serves the tool table directly, so that MCP and the CLI validate in the same way."""

    def __init__(self) -> None:
        self.session = Session()
        self._started_in = self._folder = Path.cwd()
        self._gives_roots = True
        self._analyses = Turns(_ANALYSES_AT_ONCE)
        super().__init__(
            "ncu-mcp",
            version=__version__,
            instructions=skill.INSTRUCTIONS,
            log_level="WARNING",
            lifespan=self._close_at_exit,
        )
        for prompt in skill.PROMPTS:
            self.prompt()(prompt)
        for name, path in skill.pages().items():
            text = path.read_text(encoding="utf-8")
            title = next(line for line in text.splitlines() if line.startswith("# "))
            self.add_resource(
                TextResource(
                    uri=f"skill://{skill.NAME}/{name}",
                    name=name,
                    description=title.removeprefix("# "),
                    mime_type="text/markdown",
                    text=text,
                )
            )

    @asynccontextmanager
    async def _close_at_exit(self, _: MCPServer[None]) -> AsyncIterator[None]:
        try:
            yield
        finally:
            self.session.close()

    async def list_tools(self) -> list[types.Tool]:
        return [_describe(tool) for tool in TOOLS]

    async def call_tool(
        self, name: str, arguments: dict[str, Any], context: Context[None, Any] | None = None
    ) -> types.CallToolResult | types.InputRequiredResult:
        roots = await self._roots(context) if context else []
        if roots is None:
            return types.InputRequiredResult(input_requests={_ROOTS: types.ListRootsRequest()})
        self._work_in(project_folder((str(root.uri) for root in roots), self._started_in))
        watcher = _watcher(context)
        try:
            tool = _find(name)
            call = partial(tool.call, self.session, _decode(tool, arguments), watcher)
            run = in_own_thread if tool.waits_for_a_job else self._analyses.run
            result, text = await run(call)
        except NcuMcpError as error:
            return types.CallToolResult(content=[_text(str(error))], is_error=True)
        except asyncio.CancelledError:
            watcher.cancelled.set()
            raise
        content: list[types.ContentBlock] = [_text(text)]
        if result.png:
            content.append(Image(data=result.png, format="png").to_image_content())
        # Clients show the model only one channel, so each must be complete by itself.
        if arguments.get("format") == "json":
            return types.CallToolResult(content=content, structured_content=json.loads(text))
        return types.CallToolResult(content=content)

    def _work_in(self, folder: Path) -> None:
        """Every relative path in a call, and every default folder, then follows the project."""
        if folder != self._folder:
            with suppress(OSError):
                os.chdir(folder)
                self._folder = folder

    async def _roots(self, context: Context[None, Any]) -> list[types.Root] | None:
        """None if the client must be asked to call again with them."""
        capabilities = context.client_capabilities
        if not (self._gives_roots and capabilities and capabilities.roots is not None):
            return []
        if (context.protocol_version or "") >= _STATELESS_PROTOCOL:
            if context.input_responses is None:
                return None
            answer = context.input_responses.get(_ROOTS)
            return answer.roots if isinstance(answer, types.ListRootsResult) else []
        with anyio.move_on_after(_ROOTS_WAIT_S), suppress(MCPError, ValidationError):
            request = types.ListRootsRequest()
            listed = await context.session.send_request(request, types.ListRootsResult)
            return list(listed.roots)
        self._gives_roots = False  # so that later calls don't wait for it too
        return []


def create_server() -> MCPServer[None]:
    return _Server()


def serve() -> None:
    """Speak MCP on stdio until the client leaves."""
    server = _Server()

    def stop(number: int, _: object) -> None:
        server.session.close()
        os._exit(128 + number)  # the thread that reads stdin would block a normal exit

    for name in ("SIGTERM", "SIGINT", "SIGHUP"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), stop)
    server.run("stdio")


def _find(name: str) -> Tool:
    tools = {tool.name: tool for tool in TOOLS}
    if name not in tools:
        guess = nearest(name, tools)
        remedy = (
            f"Did you mean {code(guess, 300)}?" if guess else f"The tools are: {', '.join(tools)}."
        )
        raise NcuMcpError(f"There is no tool {code(name, 80)}.", remedy)
    return tools[name]


def _describe(tool: Tool) -> types.Tool:
    return types.Tool(
        name=tool.name,
        description=tool.description,
        input_schema=tool.schema,
        annotations=types.ToolAnnotations(
            read_only_hint=tool.effect == "reads",
            destructive_hint=tool.effect == "runs_program",
            open_world_hint=tool.effect == "runs_program",
        ),
    )


def _decode(tool: Tool, arguments: dict[str, Any]) -> dict[str, Any]:
    """Some clients send a list or an object as a JSON string."""
    decoded = dict(arguments)
    for name, value in arguments.items():
        kind = tool.schema["properties"].get(name, {}).get("type")
        if kind in ("array", "object") and isinstance(value, str):
            try:
                decoded[name] = json.loads(value)
            except (ValueError, RecursionError):
                continue  # validation names the expected type
    return decoded


def _watcher(context: Context[None, Any] | None) -> Watcher:
    loop = asyncio.get_running_loop()

    def report(done: float, total: float | None, message: str) -> None:
        if context and not loop.is_closed():
            asyncio.run_coroutine_threadsafe(context.report_progress(done, total, message), loop)

    return Watcher(on_progress=report, patience_s=_PATIENCE_S)


def _text(text: str) -> types.TextContent:
    return types.TextContent(type="text", text=text)
