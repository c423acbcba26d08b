"""Log where an unexpected error came from."""

import logging
import traceback

# With no handler, as under the CLI, `logging` writes to stderr. So does the MCP server's handler.
_LOG = logging.getLogger("ncu_mcp")


def log_fault(tool: str, error: BaseException) -> None:
    """Messages and file paths are left out, as no pattern finds every host or secret in them."""
    lines = [f"{tool} met an unexpected error. Traceback (most recent call last):"]
    for position, link in enumerate(reversed(_chain(error))):
        if position:
            lines.append("Which led to:")
        lines += (
            f"  {frame.f_globals.get('__name__')}:{line} in {frame.f_code.co_qualname}"
            for frame, line in traceback.walk_tb(link.__traceback__)
        )
        lines.append(type(link).__qualname__)
    _LOG.error("%s", "\n".join(lines))


def _chain(error: BaseException | None) -> list[BaseException]:
    """`error`, then what caused it, and so on."""
    chain: list[BaseException] = []
    while error is not None and error not in chain:
        chain.append(error)
        error = error.__cause__ or error.__context__
    return chain
