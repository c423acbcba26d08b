"""Capture settings, from the command line in a report's header. The reader's API omits it."""

import re
from collections.abc import Sequence

from ncu_mcp.report.model import CaptureSettings
from ncu_mcp.report.readers.native.framing import Framing
from ncu_mcp.report.readers.native.wire import Message
from ncu_mcp.safe_text.privacy import redact, redact_command

# Field numbers in the session message and its parts.
_SYSTEMS, _VERSIONS, _COMMAND_LINE = (3, 4), 8, 11
_COMPUTER_NAME, _VERSION_TEXT = 5, 2

_SHORT = {"k": "kernel-name", "c": "launch-count", "s": "launch-skip", "o": "export"}
_WITHOUT_VALUE = frozenset(
    {"f", "force-overwrite", "nvtx", "csv", "quiet", "verbose", "open-in-ui", "call-stack"}
    | {"null-stdin", "disable-profiler-start-stop", "disable-extra-suffixes", "print-fp"}
    | {"lockstep-kernel-launch", "disable-pm-warp-sampling", "forward-signals"}
    | {"print-rule-details", "print-metric-attribution", "support-32bit"}
)
_WORD = re.compile(r'"([^"]*)"(?!\S)|(\S+)')
_NCU_PATH = re.compile(r'.*?(?:ncu|nv-nsight-cu-cli)(?:\.exe)?"?(?=\s|$)', re.IGNORECASE)
_BOOST_BY_DEFAULT_SINCE = "2026.1"


def host_names(framing: Framing) -> set[str]:
    systems = (s for part in framing.sessions for n in _SYSTEMS for s in part.messages(n))
    names = {system.text(_COMPUTER_NAME) for system in systems}
    return names | {block.process[0] for block in framing.blocks if block.process}


def read_settings(framing: Framing) -> CaptureSettings:
    """Each block's header holds a part of the session."""
    sessions, hosts = framing.sessions, host_names(framing)
    version = _ncu_version(sessions)
    command_line = next((text for part in sessions if (text := part.text(_COMMAND_LINE))), None)
    if not command_line:
        return CaptureSettings(ncu_version=version)
    options, program = _split_command(command_line)
    default_clock = version and ("boost" if version >= _BOOST_BY_DEFAULT_SINCE else "base")
    return CaptureSettings(
        ncu_version=version,
        cache_control=_option(options, "cache-control") or "all",
        clock_control=_option(options, "clock-control") or default_clock,
        replay_mode=_option(options, "replay-mode") or "kernel",
        options={name: redact(value, hosts) for name, value in options.items()},
        program=redact_command(program, hosts),
    )


def _ncu_version(sessions: Sequence[Message]) -> str | None:
    for entry in (entry for part in sessions for entry in part.messages(_VERSIONS)):
        if match := re.match(r"20\d\d\.\d+\.\d+", entry.text(_VERSION_TEXT)):
            return match[0]
    return None


def _option(options: dict[str, str], name: str) -> str | None:
    # `ncu` accepts any unique prefix of a long option.
    return next((v for key, v in options.items() if len(key) > 2 and name.startswith(key)), None)


def _split_command(command_line: str) -> tuple[dict[str, str], list[str]]:
    executable = _NCU_PATH.match(command_line)
    rest = command_line[executable.end() :] if executable else command_line.partition(" ")[2]
    words = [quoted or bare for quoted, bare in _WORD.findall(rest)][::-1]
    options: dict[str, str] = {}
    while words and words[-1].startswith("-"):
        word = words.pop()
        if word == "--":
            break
        if word.startswith("--"):
            name, _, value = word[2:].partition("=")
        else:
            name, value = word[1:2], word[2:]
        if not value and name not in _WITHOUT_VALUE and words:
            value = words.pop()
        name = _SHORT.get(name, name)
        options[name] = f"{options[name]},{value}" if name in options else value
    return options, words[::-1]
