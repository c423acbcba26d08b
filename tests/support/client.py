"""A real MCP client on the installed `ncu-mcp serve`."""

import os
import sysconfig
from pathlib import Path

from mcp import Client, StdioServerParameters

NCU_MCP = str(Path(sysconfig.get_path("scripts")) / "ncu-mcp")


def connect(*, cwd=None, env=None, mode="auto", argv=(NCU_MCP, "serve"), **options):
    ours = {name: value for name, value in os.environ.items() if name.startswith("NCU_MCP_")}
    server = StdioServerParameters(
        command=argv[0], args=list(argv[1:]), cwd=cwd, env=ours | (env or {})
    )
    return Client(server, mode=mode, **options)


async def call_text(client, tool, **arguments):
    reply = await client.call_tool(tool, arguments)
    assert not reply.is_error, reply.content[0].text
    return reply.content[0].text


async def call_json(client, tool, **arguments):
    reply = await client.call_tool(tool, arguments | {"format": "json"})
    assert not reply.is_error, reply.content[0].text
    return reply.structured_content


async def call_error(client, tool, **arguments):
    reply = await client.call_tool(tool, arguments)
    assert reply.is_error, reply.content[0].text
    return reply.content[0].text
