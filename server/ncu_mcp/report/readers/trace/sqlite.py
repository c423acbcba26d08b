"""Read the SQLite export of any version of `nsys`."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from ncu_mcp.errors import NcuMcpError
from ncu_mcp.report.model import Activity
from ncu_mcp.report.readers.limits import check_traced_launches
from ncu_mcp.report.readers.text.signatures import function_name
from ncu_mcp.report.readers.trace.database import Database, open_database
from ncu_mcp.report.readers.trace.ranges import CALLS, ID_BITS, Ids, find_ranges
from ncu_mcp.report.trace import COPY, LAUNCH, Records, Trace, Variant
from ncu_mcp.safe_text.privacy import redact_command, redact_name, redact_output
from ncu_mcp.safe_text.quoting import code

_KERNELS, _GRAPHS = "CUPTI_ACTIVITY_KIND_KERNEL", "CUPTI_ACTIVITY_KIND_GRAPH_TRACE"
_COPIES = ("CUPTI_ACTIVITY_KIND_MEMCPY", "CUPTI_ACTIVITY_KIND_MEMSET")
_PLACE = {"start": "i8", "end": "i8", "globalPid": "i8", "deviceId": "i4", "streamId": "i8"}
_LAUNCHED = _PLACE | {"correlationId": "i8", "graphNodeId": "i8"}
_NAMES = ("shortName", "demangledName", "mangledName")
_BUILD = (
    *(f"{part}{axis}" for part in ("grid", "block") for axis in "XYZ"),
    *("registersPerThread", "staticSharedMemory", "dynamicSharedMemory"),
)
_RAN = 'WHERE "end" >= start'
_ROOM = 2**31  # two such numbers fit in one
_LONG_CALL_NS = 10**6
_WARNING = 2
_STARTED = "Process was launched by the profiler"
_ROUTINE = re.compile(r"NVTX|No CUDA events|started correctly|OS runtime|OpenGL|[Ss]ampl|Schedul")
_LOST = re.compile(r"Not all CUDA events|CUDA.{0,60}(?:dropped|lost)|(?:dropped|lost).{0,60}CUDA")
_ARGUMENT = re.compile(r"PROCESS_0:(?:COMMAND|ARGUMENT_(\d+))")


class NoKernels(NcuMcpError):
    """A trace without kernel records, which says nothing of how busy the GPU was."""


def read_export(path: Path, secrets: Sequence[str] = ()) -> Trace:
    """`secrets` are hidden in the program's own texts."""
    with open_database(path) as database:
        check_traced_launches(max(map(database.count, (_KERNELS, _GRAPHS, *_COPIES))))
        for table in database.tables & {_KERNELS, _GRAPHS, *_COPIES}:
            if not {"start", "end"} <= database.columns(table):
                problem = f"This export's table {table} has no `start` or no `end` column."
                raise NcuMcpError(problem, "Export the .nsys-rep again, whole.")
        hosts = _hosts(database)
        found, numbers, variants = _launches(database)
        if not len(found):
            raise _no_kernels(database, [*secrets, *hosts])
        copies = np.concatenate([database.numbers(table, _PLACE, _RAN) for table in _COPIES])
        launches, placed, gpus = _place(database, found, copies)
        launches["variant"] = numbers
        nodes = np.append(found["graphNodeId"].clip(min=0), 0)
        launches["node"] = np.unique(nodes, return_inverse=True)[1][:-1]
        launches["ranges"], sets = find_ranges(database, found["globalPid"], found["correlationId"])
        hidden = [*hosts, *secrets]
        shown = {
            its: replace(
                its, name=redact_name(its.name, hidden), domain=redact_name(its.domain, hidden)
            )
            for its in {its for ranges in sets for its in ranges}
        }
        return Trace(
            launches=launches[np.argsort(launches["start"], kind="stable")],
            copies=placed,
            variants=variants,
            range_sets=tuple(tuple(shown[its] for its in ranges) for ranges in sets),
            gpus=gpus,
            calls=tuple(_calls(database)),
            program=redact_command(_command(database), hidden),
            duration_ns=next(database.values("ANALYSIS_DETAILS", ["duration"]), [None])[0],
            is_in_children=_is_in_children(database, found),
            lost_records=len(found) < database.count(_KERNELS) + database.count(_GRAPHS)
            or any(map(_LOST.search, _warnings(database))),
        )


def session_start(path: Path) -> int:
    """On the wall clock, to line up the traces of several ranks."""
    with open_database(path) as database:
        (start,) = next(database.values("TARGET_INFO_SESSION_START_TIME", ["utcEpochNs"]), (0,))
        return int(start or 0)


def _launches(database: Database) -> tuple[Records, Ids, tuple[Variant, ...]]:
    described = dict.fromkeys((*_NAMES, *_BUILD), "i4")
    kernels = database.numbers(_KERNELS, _LAUNCHED | described, _RAN)
    numbers, firsts = _number_rows([kernels[name] for name in described])
    examples = kernels[firsts][list(described)].tolist()
    strings = database.strings({its for row in examples for its in row[: len(_NAMES)]})
    # Each process can have string ids of its own.
    known: dict[Variant, int] = {}
    merged = [known.setdefault(_variant(row, strings), len(known)) for row in examples]
    graphs = database.numbers(_GRAPHS, _LAUNCHED | {"graphId": "i8"}, _RAN)
    ids, graph_numbers = np.unique(graphs["graphId"], return_inverse=True)
    whole = [Variant(f"CUDA graph {id}", f"CUDA graph {id}", is_graph=True) for id in ids.tolist()]
    packed = list(_LAUNCHED.items())
    return (
        np.concatenate([part[list(_LAUNCHED)].astype(packed) for part in (kernels, graphs)]),
        np.concatenate((np.array(merged, np.int64)[numbers], graph_numbers + len(known))),
        (*known, *whole),
    )


def _variant(row: Sequence[int], strings: dict[int, str]) -> Variant:
    short, signature, mangled = (strings.get(its) for its in row[: len(_NAMES)])
    x, y, z, width, height, depth, registers, static, dynamic = row[len(_NAMES) :]
    signature = signature or short or mangled or "unnamed"
    return Variant(
        short or function_name(signature),
        signature,
        mangled,
        (x, y, z) if x > 0 else None,
        (width, height, depth) if width > 0 else None,
        max(registers, 0),
        max(static, 0) + max(dynamic, 0),
    )


def _number_rows(columns: Sequence[Ids]) -> tuple[Ids, Ids]:
    """A number for each distinct row, and where each number first stands."""
    numbers = np.zeros(len(columns[0]), np.int64)
    for column in columns if len(numbers) else ():
        least, size = int(column.min()), int(column.max()) - int(column.min()) + 1
        if size > _ROOM:
            values, column = np.unique(column, return_inverse=True)
            least, size = 0, len(values)
        if numbers.max() >= _ROOM:
            numbers = np.unique(numbers, return_inverse=True)[1]
        numbers = numbers * size + (column.astype(np.int64) - least)
    _, firsts, numbers = np.unique(numbers, return_index=True, return_inverse=True)
    return numbers, firsts


def _place(
    database: Database, found: Records, copies: Records
) -> tuple[Records, Records, tuple[str | None, ...]]:
    """Number the processes, GPUs and streams. Each process has its own numbers for GPUs."""
    both = {name: np.concatenate((found[name], copies[name])) for name in _PLACE}
    pids = (both["globalPid"] >> ID_BITS) % 2**ID_BITS
    streams, firsts = _number_rows([pids, both["deviceId"], both["streamId"]])
    physical = {
        (pid, device): gpu
        for pid, device, gpu in database.values(
            "TARGET_INFO_CUDA_DEVICE", ["pid", "cudaId", "gpuId"]
        )
    }
    devices = zip(pids[firsts].tolist(), both["deviceId"][firsts].tolist(), strict=True)
    gpu_of_stream = [physical.get(device, device[1]) or 0 for device in devices]
    ids, gpus = np.unique(gpu_of_stream, return_inverse=True)
    launches, placed = np.zeros(len(found), LAUNCH), np.zeros(len(copies), COPY)
    columns = {"start": both["start"], "end": both["end"], "gpu": gpus[streams], "stream": streams}
    for name, column in columns.items():
        launches[name], placed[name] = column[: len(found)], column[len(found) :]
    launches["process"] = np.unique(pids[: len(found)], return_inverse=True)[1]
    listed = database.values("TARGET_INFO_GPU", ["id", "deviceId", "name"])
    names = {old if id is None else id: name and str(name) for id, old, name in listed}
    return launches, placed, tuple(map(names.get, ids.tolist()))


def _calls(database: Database) -> Iterator[Activity]:
    if not {"nameId", "start", "end"} <= database.columns(CALLS):
        return
    times = 'nameId, total("end" - start), count(*), max("end" - start)'
    long = f'WHERE "end" - start > {_LONG_CALL_NS} AND nameId IS NOT NULL GROUP BY nameId'
    rows = list(database.rows(CALLS, times, long))
    names = database.strings({row[0] for row in rows})
    for name_id, total, count, longest in rows:
        name = re.sub(r"_v\d+$", "", names.get(name_id, ""))
        yield Activity(name, "api", total, count, longest)


def _is_in_children(database: Database, launches: Records) -> bool:
    events = database.values("DIAGNOSTIC_EVENT", ["globalPid", "text"])
    started = [pid for pid, text in events if pid and str(text).startswith(_STARTED)]
    pids = np.append(launches["globalPid"], np.array(started[:1], np.int64))
    return len(np.unique((pids >> ID_BITS) % 2**ID_BITS)) > 1


def _metadata(database: Database) -> Iterator[tuple[str, str]]:
    for table in ("META_DATA_CAPTURE", "TARGET_INFO_SYSTEM_ENV"):
        yield from ((str(n), str(v)) for n, v in database.values(table, ["name", "value"]))


def _hosts(database: Database) -> set[str]:
    named = ("DEVICE_DISPLAY_NAME", "Hostname", "HostName")
    return {value for name, value in _metadata(database) if name in named}


def _command(database: Database) -> list[str]:
    words = {
        int(match[1] or -1): value
        for name, value in _metadata(database)
        if (match := _ARGUMENT.fullmatch(name))
    }
    return [words[position] for position in sorted(words)]


def _warnings(database: Database) -> list[str]:
    events = database.values("DIAGNOSTIC_EVENT", ["severity", "text"])
    return [str(text) for severity, text in events if severity in (_WARNING, _WARNING + 1)]


def _no_kernels(database: Database, secrets: Sequence[str]) -> NcuMcpError:
    if "StringIds" not in database.tables:
        return NcuMcpError(
            "This SQLite file is not an export of Nsight Systems.",
            "Give an .nsys-rep, or what `nsys export --type sqlite` makes of one.",
        )
    calls = database.count(CALLS)
    problem = "This trace has no kernel records, so it can't show what the GPU did. " + (
        f"It has {calls:,} CUDA calls, so the tracing of kernels probably failed."
        if calls
        else "It has no CUDA calls either."
    )
    if warning := next((text for text in _warnings(database) if not _ROUTINE.search(text)), None):
        problem += f" nsys warned: {code(redact_output(warning, secrets), 200)}."
    remedy = (
        "That happens with an nsys older than the driver, under WSL, and when the program uses "
        'CUPTI itself, as JAX and torch.profiler can. Try a newer nsys, or goal="survey".'
        if calls
        else "Trace with `--trace=cuda`, for long enough that the program reaches its kernels."
    )
    return NoKernels(problem, remedy)
