"""The entry point for `mcp dev` and `mcp run`, which need a module-level server."""

from ncu_mcp.frontends.mcp_server import create_server

mcp = create_server()
