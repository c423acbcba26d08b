"""Decode launches a few at a time, so that a large report needs little memory."""

import itertools
from collections.abc import Iterator, Sequence

from ncu_mcp.report.model import Launch, LaunchInfo
from ncu_mcp.report.readers.base import Reader

_LAUNCHES_PER_CHUNK = 32  # a launch has up to a few thousand metrics


def chunks(reader: Reader, infos: Sequence[LaunchInfo]) -> Iterator[list[Launch]]:
    is_all = len(infos) == len(reader.report.launches)
    launches = reader.launches() if is_all else (reader.launch(info.index) for info in infos)
    while chunk := list(itertools.islice(launches, _LAUNCHES_PER_CHUNK)):
        yield chunk
