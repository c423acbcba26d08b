"""Keep host names, addresses, secrets and environment values out of replies."""

import re
from collections.abc import Iterable, Iterator, Sequence

from ncu_mcp.safe_text.addresses import addresses, likely_hosts, sure_addresses
from ncu_mcp.safe_text.command_secrets import (
    arguments,
    is_a_secret,
    is_private,
    passwords_of_commands,
)
from ncu_mcp.safe_text.known_values import occurrences, whole_words
from ncu_mcp.safe_text.log_secrets import named_hosts, named_secrets
from ncu_mcp.safe_text.secret_names import names_a_secret
from ncu_mcp.safe_text.secret_shapes import shaped_secrets
from ncu_mcp.safe_text.spans import HIDDEN, Span, hide

__all__ = [
    "HIDDEN",
    "hide_secrets_in",
    "names_a_secret",
    "redact",
    "redact_command",
    "redact_name",
    "redact_output",
    "secrets_in",
]

_COLOUR = re.compile(r"\x1b\[[0-9;]*[mK]")


def redact(text: str, hosts: Iterable[str] = ()) -> str:
    """For a report's own text, such as a metric's value: hide its hosts and any address."""
    return hide(text, whole_words(text, hosts), addresses(text))


def redact_name(name: str, hosts: Iterable[str] = ()) -> str:
    """For a name that users select by: hide only what can't be anything but a host."""
    return hide(name, whole_words(name, hosts), sure_addresses(name))


def redact_output(text: str, secrets: Iterable[str] = ()) -> str:
    """For logs, from which nothing is selected: hide also what may be a host or a secret."""
    text = _COLOUR.sub("", text)  # which would stand between a name and its value
    named = named_secrets(text), named_hosts(text), passwords_of_commands(text)
    return hide(text, *named, shaped_secrets(text), _known_or_hosts(text, secrets))


def redact_command(argv: Iterable[str], secrets: Iterable[str] = ()) -> tuple[str, ...]:
    """For a stored command: hide its secrets, hosts and variables."""
    secrets = tuple(secrets)
    found = arguments(argv, is_private)
    return tuple(hide(word, spans, _known_or_hosts(word, secrets)) for word, spans in found)


def hide_secrets_in(argv: Sequence[str]) -> tuple[str, ...]:
    """For a command that the caller gave: hide its secrets, and change nothing else."""
    return tuple(hide(word, spans) for word, spans in arguments(argv, is_a_secret))


def secrets_in(argv: Iterable[str]) -> Iterator[str]:
    """The secrets in a command, which its program may print."""
    for word, spans in arguments(argv, is_a_secret):
        for value in (word[start:end].strip("\\\"'") for start, end in spans):
            yield value
            yield from re.findall(r"""(?<=[:,"'])[^\s:,"'\\/]+(?=[]},"'\\]|$)""", value)


def _known_or_hosts(text: str, secrets: Iterable[str]) -> Iterator[Span]:
    yield from occurrences(text, secrets)
    yield from addresses(text)
    yield from likely_hosts(text)
