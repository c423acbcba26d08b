"""A capture's settings as one word, which our exports put beside each launch."""

import re
from collections.abc import Sequence
from urllib.parse import parse_qsl, quote, urlencode

from ncu_mcp.errors import NcuMcpError
from ncu_mcp.report.model import CaptureSettings, LaunchInfo, Report
from ncu_mcp.safe_text.privacy import redact
from ncu_mcp.safe_text.quoting import code

SETTINGS_COLUMN = "Capture Settings"
_MARK, _VERSION = "ncu_mcp_export", "1"
_NOTE = re.compile(rf"{_MARK}=[0-9]+[\w.~%&=/:-]*")
_FIELDS = ("ncu_version", "cache_control", "clock_control", "replay_mode")
# Only these options leave the report. Others hold paths, hosts or a command.
_CONDITIONS = re.compile(
    r"set|section|metrics|kill|import-source|communicator|graph-profiling|pipeline-boost-state"
    r"|nvtx(?:-include|-exclude|-push-pop-scope)?|profile-from-start|target-processes(?:-filter)?"
    r"|launch-skip-before-match|(?:pm-|warp-)?sampling-[a-z-]+"
)
# These say which launches a report holds, so they are untrue of a part of it.
_SELECTION = re.compile(r"launch-(?:count|skip)|kernel-(?:name|name-base|id)|filter-mode|devices")


def settings_note(report: Report, exported: Sequence[LaunchInfo]) -> str:
    """In the form of a URL's query, which needs no quotes and holds no delimiter."""
    settings, is_whole = report.settings, len(exported) == len(report.launches)
    pairs = {_MARK: _VERSION} | {n: value for n in _FIELDS if (value := getattr(settings, n))}
    for name, value in settings.options.items():
        if _CONDITIONS.fullmatch(name) or (is_whole and _SELECTION.fullmatch(name)):
            pairs[f"--{name}"] = value
    return urlencode(pairs, safe="/:", errors="replace", quote_via=quote)


def noted_settings(text: str, launch_count: int) -> CaptureSettings:
    """What holds for every launch, since files get joined."""
    notes = _NOTE.findall(text)
    distinct = [dict(parse_qsl(note, keep_blank_values=True)) for note in dict.fromkeys(notes)]
    if other := next((pairs[_MARK] for pairs in distinct if pairs[_MARK] != _VERSION), None):
        raise NcuMcpError(
            f"This export has version {code(other, 20)} of ncu-mcp's format, and this release "
            f"reads version {_VERSION}.",
            "Upgrade ncu-mcp, or give the .ncu-rep.",
        )
    if len(notes) < max(launch_count, 1):
        return CaptureSettings()
    shared = {
        name: redact(value)
        for name, value in distinct[0].items()
        if all(pairs.get(name) == value for pairs in distinct)
    }
    return CaptureSettings(
        ncu_version=shared.get("ncu_version"),
        cache_control=shared.get("cache_control"),
        clock_control=shared.get("clock_control"),
        replay_mode=shared.get("replay_mode"),
        options={name[2:]: value for name, value in shared.items() if name.startswith("--")},
    )
