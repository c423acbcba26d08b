"""Just enough of the protobuf wire format to read fields without NVIDIA's schema files."""

import re

_FIXED_WIDTH = {1: 8, 5: 4}


class Message:
    """A message's fields by number. Raises ValueError if the bytes are not a message.

    Runs of whole fields that `skip` matches are passed over, which is far faster than reading.
    """

    def __init__(
        self, data: bytes | memoryview = b"", skip: re.Pattern[bytes] | None = None
    ) -> None:
        self._fields: dict[int, list[int | memoryview]] = {}
        view, position = memoryview(data), 0
        while position < len(view):
            if skip and (skipped := skip.match(view, position)):
                position = skipped.end()
                continue
            key, position = varint(view, position)
            value, position = field_value(view, position, key & 7)
            self._fields.setdefault(key >> 3, []).append(value)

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


def varint(data: memoryview, position: int) -> tuple[int, int]:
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
