"""The MCP server, the command line and the skill."""
