"""Just enough of the protobuf wire format to read fields without NVIDIA's schema files."""

from collections.abc import Iterator

_FIXED_WIDTH = {1: 8, 5: 4}


class Message:
    """A message's fields by number. Raises ValueError if the bytes are not a message."""

    def __init__(self, data: bytes | memoryview = b"") -> None:
        self._fields: dict[int, list[int | memoryview]] = {}
        for number, value in _fields(memoryview(data)):
            self._fields.setdefault(number, []).append(value)

    def integer(self, number: int) -> int:
        return next((v for v in self._fields.get(number, ()) if isinstance(v, int)), 0)

    def blobs(self, number: int) -> list[memoryview]:
        return [v for v in self._fields.get(number, ()) if not isinstance(v, int)]

    def text(self, number: int) -> str:
        return next((str(blob, "utf-8", "replace") for blob in self.blobs(number)), "")

    def messages(self, number: int) -> list["Message"]:
        return [Message(blob) for blob in self.blobs(number)]


def _fields(data: memoryview) -> Iterator[tuple[int, int | memoryview]]:
    position = 0
    while position < len(data):
        key, position = varint(data, position)
        number, wire_type = key >> 3, key & 7
        if wire_type == 0:
            value, position = varint(data, position)
            yield number, value
            continue
        if wire_type == 2:
            size, position = varint(data, position)
        elif wire_type in _FIXED_WIDTH:
            size = _FIXED_WIDTH[wire_type]
        else:
            raise ValueError(f"unknown wire type {wire_type}")
        if position + size > len(data):
            raise ValueError("a field runs past the end of its message")
        yield number, data[position : position + size]
        position += size


def varint(data: memoryview, position: int) -> tuple[int, int]:
    value = 0
    for count, byte in enumerate(data[position : position + 10]):
        value |= (byte & 0x7F) << (7 * count)
        if byte < 0x80:
            return value, position + count + 1
    raise ValueError("an unterminated integer")
