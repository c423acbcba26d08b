import json
import re
import time
from pathlib import Path

import psutil
import pytest

from ncu_mcp.errors import NcuMcpError

MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--host", "localhost:2", "-n", "2"]


def values(argv, flag):
    return [argv[i + 1] for i, word in enumerate(argv) if word == flag]


def error_of(function, *arguments, **named):
    with pytest.raises(NcuMcpError) as caught:
        function(*arguments, **named)
    return str(caught.value)


def corrected_call(message):
    return json.loads(re.search(r"```json\n(.*)\n```", message)[1])


def until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found


def hanging_processes(pid_file, count=2):
    """The processes of `stub hang`, once all have started."""
    path = Path(pid_file)
    until(lambda: path.exists() and len(path.read_text().split()) >= count)
    return [psutil.Process(int(pid)) for pid in path.read_text().split()]


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
