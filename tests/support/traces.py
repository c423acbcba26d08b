"""Write the SQLite export that nsys would make of a run, with the tables that real ones have."""

import sqlite3
from contextlib import closing

_KERNEL_COLUMNS = (
    "start, end, deviceId, streamId, correlationId, globalPid, shortName, demangledName, "
    "mangledName, gridX, gridY, gridZ, blockX, blockY, blockZ, registersPerThread, "
    "staticSharedMemory, dynamicSharedMemory, graphNodeId"
)
_TABLES = {
    "CUPTI_ACTIVITY_KIND_KERNEL": _KERNEL_COLUMNS,
    "CUPTI_ACTIVITY_KIND_MEMCPY": "start, end, deviceId, streamId, globalPid",
    "CUPTI_ACTIVITY_KIND_GRAPH_TRACE": "start, end, deviceId, streamId, globalPid, graphId",
    "CUPTI_ACTIVITY_KIND_RUNTIME": "start, end, globalTid, correlationId, nameId",
    "NVTX_EVENTS": "start, end, globalTid, eventType, domainId, text, textId",
    "DIAGNOSTIC_EVENT": "severity, text, globalPid",
    "StringIds": "id, value",
}


class Run:
    """Each call adds work at `now`, in microseconds, and moves that on unless `at` is given."""

    def __init__(self):
        self.now = 0
        self._rows = {table: [] for table in _TABLES}
        self._strings = {}
        self._calls = {}

    def kernel(self, name, us, grid=1024, block=256, *, gap=2, at=None, **more):
        """`more` may have stream, gpu, pid, thread, signature, mangled, registers and node."""
        start, end = self._place(us, gap, at)
        pid = more.get("pid", 100)
        self._calls[pid] = call = self._calls.get(pid, 0) + 1
        signature = more.get("signature", name)
        names = map(self._string, (name, signature, more.get("mangled")))
        shape = [*(grid if isinstance(grid, tuple) else (grid, 1, 1))]
        shape += block if isinstance(block, tuple) else (block, 1, 1)
        place = more.get("gpu", 0), more.get("stream", 7), call, pid << 24
        build = more.get("registers", 32), 0, 0, more.get("node")
        self._rows["CUPTI_ACTIVITY_KIND_KERNEL"].append(
            (start, end, *place, *names, *shape, *build)
        )
        thread, launching = pid << 24 | more.get("thread", pid), self._string("cudaLaunchKernel")
        self._rows["CUPTI_ACTIVITY_KIND_RUNTIME"].append((start, start, thread, call, launching))
        return self

    def loop(self, steps, *launches, wait=0, gap=2):
        for _ in range(steps):
            for launch in launches:
                self.kernel(*launch, gap=gap)
            self.wait(wait)
        return self

    def copy(self, us, *, gap=2, at=None, stream=7):
        row = (*self._place(us, gap, at), 0, stream, 100 << 24)
        self._rows["CUPTI_ACTIVITY_KIND_MEMCPY"].append(row)
        return self

    def graph(self, us, id=1):
        row = (*self._place(us, 2, None), 0, 7, 100 << 24, id)
        self._rows["CUPTI_ACTIVITY_KIND_GRAPH_TRACE"].append(row)
        return self

    def wait(self, us):
        self.now += us
        return self

    def range(self, name, since, pid=100):
        row = int(since * 1000), int(self.now * 1000), pid << 24 | pid, 59, 0, name, None
        self._rows["NVTX_EVENTS"].append(row)
        return self

    def says(self, text, severity=2, pid=100):
        self._rows["DIAGNOSTIC_EVENT"].append((severity, text, pid << 24))
        return self

    def write(self, path):
        self._string("")
        self._rows["StringIds"] = [(id, text) for text, id in self._strings.items()]
        with closing(sqlite3.connect(path)) as database, database:
            for table, rows in self._rows.items():
                if rows:
                    database.execute(f"CREATE TABLE {table} ({_TABLES[table]})")
                    marks = ",".join("?" * len(rows[0]))
                    # nsys promises no order.
                    database.executemany(f"INSERT INTO {table} VALUES ({marks})", rows[::-1])
        return str(path)

    def _place(self, us, gap, at):
        start = self.now if at is None else at
        if at is None:
            self.now += us + gap
        return int(start * 1000), int((start + us) * 1000)

    def _string(self, text):
        return None if text is None else self._strings.setdefault(text, len(self._strings))
