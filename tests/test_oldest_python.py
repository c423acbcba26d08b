"""Debian 12 has Python 3.11.2, whose `re` has a fault that later versions lack."""

import re

from tests.support.installs import ROOT

# After a group or an interpolated piece, as in `(?:ab)*+`. One character, as in `[ab]*+`, is safe.
POSSESSIVE_GROUP = re.compile(r"(?:(?<!\\)\)|\{[A-Z_]+\}|%b)(?:[*+?]|\{+[\d,]+\}+)\+")


def test_no_pattern_repeats_a_group_possessively():
    """Before 3.11.5, that keeps part of a failed last round. Write `(?>(?:ab)*)` instead."""
    assert POSSESSIVE_GROUP.search("(?:ab){0,3}+") and not POSSESSIVE_GROUP.search(r"\)*+[ab]*+")
    lines = [
        line for path in (ROOT / "server").rglob("*.py") for line in path.read_text().splitlines()
    ]
    assert len(lines) > 10_000
    assert list(filter(POSSESSIVE_GROUP.search, lines)) == []
