"""The one error type that reaches users."""

from collections.abc import Iterable


class NcuMcpError(Exception):
    """Says what was wrong and what to do about it."""

    def __init__(self, problem: str, remedy: str) -> None:
        super().__init__(problem, remedy)
        self.problem = problem
        self.remedy = remedy

    def __str__(self) -> str:
        return f"{self.problem} {self.remedy}"


def nearest(name: str, choices: Iterable[str]) -> str | None:
    """Return the choice that `name` most likely misspells."""
    import difflib  # few calls need it, and every command imports this module

    by_folded = {choice.casefold(): choice for choice in choices}
    matches = difflib.get_close_matches(name.casefold(), by_folded, n=1, cutoff=0.5)
    return by_folded[matches[0]] if matches else None
