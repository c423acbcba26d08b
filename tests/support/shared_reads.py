"""Share NVIDIA's readers among the sweeps of the corpus, which mostly wait for them to start."""

import hashlib
from contextlib import closing
from functools import partial
from types import SimpleNamespace

from ncu_mcp.report.readers.native import nvdisasm
from ncu_mcp.report.readers.native.worker import Worker
from ncu_mcp.report.readers.versions import version_of
from tests.support.once import once


class SharingWorker(Worker):
    """Reads each part of a report once in a run, however many copies of it the tests make."""

    def start(self):
        """Not ahead of time, since most reads need no process."""

    def map(self, source, timeout_s, function, indexes, *arguments):
        read = partial(super().map, source, timeout_s, function)
        path, content = source
        if not path.is_file() or (now := version_of(path)).content != content:
            return read(indexes, *arguments)  # it was unpacked, or has changed
        question = (now.size, content, function.__module__, function.__qualname__, arguments)
        return [once((question, i), partial(read, [i], *arguments))[0] for i in indexes]


def share_disassembly(patch):
    start = nvdisasm.Run

    def run(image, options):
        with closing(start(image, *options)) as process:
            return process.output()

    def run_once(image, *options):
        question = (nvdisasm.find_nvdisasm(), hashlib.sha256(image).digest(), options)
        output = partial(once, question, partial(run, image, options))
        return SimpleNamespace(output=output, close=lambda: None)

    patch.setattr(nvdisasm, "Run", run_once)
