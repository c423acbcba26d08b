"""Notice that a profiled program has started processes of its own."""

import psutil


def program_has_children(supervisor_pid: int) -> bool:
    try:
        return any(map(_is_programs_child, psutil.Process(supervisor_pid).children(recursive=True)))
    except psutil.Error:  # one of them has just ended
        return False


def _is_programs_child(process: psutil.Process) -> bool:
    parent = process.parent()
    grandparent = parent and parent.parent()
    if not (parent and grandparent):
        return False
    return _is_profiler(grandparent) and not (_is_profiler(parent) or _is_profiler(process))


def _is_profiler(process: psutil.Process) -> bool:
    """The script on PATH, the binary of the same name, or the helper that starts the program."""
    name = process.name().removesuffix(".exe")
    return name == "ncu" or name.startswith("TreeLauncher")
