"""The `ncu-mcp` program: what must happen before the command line is imported."""

import sys

from ncu_mcp.frontends import startup
from ncu_mcp.report.readers.native.worker import Worker
from ncu_mcp.report.suffixes import BINARY_SUFFIXES
from ncu_mcp.session import Session


def main() -> None:
    words = sys.argv[1:]
    startup.collect_rarely(is_server=words[:1] == ["serve"])
    with startup.exiting_quickly(), Session() as session:
        if any(word.endswith(BINARY_SUFFIXES) for word in words):
            session.service(Worker).start()
        from ncu_mcp.frontends import cli

        cli.main(obj=session)
