"""Output for a person at a terminal; plain text when piped."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import click

from ncu_mcp.watcher import Watcher


def show(text: str, *, is_markdown: bool) -> None:
    if not (is_markdown and sys.stdout.isatty()):
        click.echo(text.encode())  # UTF-8, whatever the pipe's code page
        return
    from rich.console import Console
    from rich.markdown import Markdown

    Console().print(Markdown(text, hyperlinks=False))


@contextmanager
def watcher(*, show_progress: bool) -> Iterator[Watcher]:
    if not (show_progress and sys.stderr.isatty()):
        yield Watcher()
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Starting", total=None)
        yield Watcher(
            lambda done, total, message: bar.update(
                task, completed=done, total=total, description=message
            )
        )
