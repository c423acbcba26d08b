"""The entry point for `mcp dev` and `mcp run`, which need a module-level server."""

from ncu_mcp.app import create_server

mcp = create_server()
