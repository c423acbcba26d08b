"""Just enough of the protobuf wire format to read fields without NVIDIA's schema files."""

import re
from collections.abc import Iterator

_FIXED_WIDTH = {1: 8, 5: 4}


class Message:
    """A message's fields by number. Raises ValueError if the bytes are not a message.

    Runs of whole fields that `skip` matches are passed over, which is far faster than reading.
    """

    def __init__(
        self, data: bytes | memoryview = b"", skip: re.Pattern[bytes] | None = None
    ) -> None:
        self._fields: dict[int, list[int | memoryview]] = {}
        for number, value, _, _ in fields(memoryview(data), skip):
            self._fields.setdefault(number, []).append(value)

    def integer(self, number: int) -> int:
        """Like `text` and `message`, this takes the last if a field repeats, as protobuf does."""
        return next((v for v in self._fields.get(number, [])[::-1] if isinstance(v, int)), 0)

    def blobs(self, number: int) -> list[memoryview]:
        return [v for v in self._fields.get(number, ()) if not isinstance(v, int)]

    def text(self, number: int) -> str:
        return next((str(blob, "utf-8", "replace") for blob in self.blobs(number)[-1:]), "")

    def messages(self, number: int) -> list["Message"]:
        return [Message(blob) for blob in self.blobs(number)]

    def message(self, number: int) -> "Message":
        """Empty if the field is absent."""
        return Message((self.blobs(number) or [memoryview(b"")])[-1])


def fields(
    data: memoryview, skip: re.Pattern[bytes] | None = None
) -> Iterator[tuple[int, int | memoryview, int, int]]:
    """Each one's number and value, and where it starts and ends."""
    start = 0
    while start < len(data):
        if skip and (skipped := skip.match(data, start)):
            end = skipped.end()
        else:
            key, end = varint(data, start)
            value, end = field_value(data, end, key & 7)
            yield key >> 3, value, start, end
        start = end


def varint(data: bytes | memoryview, position: int) -> tuple[int, int]:
    """The integer at `position`, and the position after it."""
    if position < len(data) and data[position] < 0x80:
        return data[position], position + 1
    value = 0
    for count, byte in enumerate(data[position : position + 10]):
        value |= (byte & 0x7F) << (7 * count)
        if byte < 0x80:
            return value, position + count + 1
    raise ValueError("an unterminated integer")


def encode_varint(value: int) -> bytes:
    return (
        bytes([value & 0x7F | 0x80]) + encode_varint(value >> 7) if value >> 7 else bytes([value])
    )


def encode_field(number: int, value: int | bytes) -> bytes:
    if isinstance(value, int):
        return encode_varint(number << 3) + encode_varint(value)
    return encode_varint(number << 3 | 2) + encode_varint(len(value)) + value


def field_value(data: memoryview, position: int, wire_type: int) -> tuple[int | memoryview, int]:
    if wire_type == 0:
        return varint(data, position)
    if wire_type == 2:
        size, position = varint(data, position)
    elif wire_type in _FIXED_WIDTH:
        size = _FIXED_WIDTH[wire_type]
    else:
        raise ValueError(f"unknown wire type {wire_type}")
    if position + size > len(data):
        raise ValueError("a field runs past the end of its message")
    return data[position : position + size], position + size
