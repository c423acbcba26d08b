"""Rearrange the blocks of real reports, to get the files that we have no recording of."""

from pathlib import Path

from ncu_mcp.report.readers.native.wire import Message, encode_field, fields

KIND_COUNTS = {"kernel": 2, "range": 7, "cmdlist": 8, "graph": 9}


def field(number, value):
    if isinstance(value, str):
        value = value.encode()
    return encode_field(number, value if isinstance(value, int) else bytes(value))


def without(message, number):
    """The message's bytes, less that field."""
    view = memoryview(message)
    return b"".join(view[start:end] for its, _, start, end in fields(view) if its != number)


def prefixed(data):
    return len(data).to_bytes(4, "little") + data


def split_blocks(path):
    """The file's start, and each block as (parsed header, its bytes, its payload)."""
    data = Path(path).read_bytes()
    position = start = 8 + int.from_bytes(data[4:8], "little")
    blocks = []
    while position < len(data):
        header_end = position + 4 + int.from_bytes(data[position : position + 4], "little")
        header = Message(data[position + 4 : header_end])
        end = header_end + header.integer(5)
        blocks.append((header, data[position:end], data[header_end:end]))
        position = end
    return data[:start], blocks


def first_result(path):
    header, _, payload = next(b for b in split_blocks(path)[1] if b[0].integer(2))
    assert (header.integer(1), header.integer(2)) == (0, 1)
    return payload[4:]


def result_block(result, kind="kernel", process=None):
    """With no string table, which only the first result of a report may bring."""
    payload = prefixed(result)
    header = field(KIND_COUNTS[kind], 1) + field(5, len(payload))
    if process:
        header += field(6, field(1, process[0]) + field(2, process[1]) + field(3, "app"))
    return prefixed(header) + payload


def with_blocks(source, target, blocks):
    with Path(target).open("wb") as file:
        file.write(Path(source).read_bytes())
        file.writelines(blocks)
    return str(target)


def repeated(source, target, launches):
    """A one-launch report with its result repeated."""
    header = next(b[0] for b in split_blocks(source)[1] if b[0].integer(2))
    process = header.message(6)
    block = result_block(first_result(source), process=(process.integer(1), process.text(2)))
    return with_blocks(source, target, (block for _ in range(launches - 1)))


def as_workload(result, kind):
    """A kernel's counters and sections in the message of a range or a graph."""
    kernel = Message(result)
    parts = [field(1, 1), field(2, 1), field(11, 1)]
    parts += [field(4, metric) for metric in kernel.blobs(13)]
    parts += [field(7, section) for section in kernel.blobs(17)]
    return result_block(b"".join(parts), kind)


def nvtx_state(domain, push_pop=(), start_end=()):
    """Append this to a kernel's result."""
    stack = b"".join(field(3, field(1, name)) for name in push_pop)
    ranges = b"".join(field(3, field(1, i) + field(2, name)) for i, name in enumerate(start_end, 5))
    thread = field(1, 1) + field(2, field(1, 9) + stack)
    state = field(1, field(1, 9) + field(2, domain)) + field(2, thread)
    return field(1, 1) + field(21, state + field(3, field(1, 9) + ranges))
