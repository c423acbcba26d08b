"""Sort a capture's output, as it arrives, into `ncu`'s messages and the program's last words."""

import re
from collections.abc import Sequence

from ncu_mcp.safe_text.privacy import redact_output

_TAIL_BYTES = 32_000
_LONGEST_LINE = 64_000
_MESSAGES_KEPT = 400
# ncu shares the stream with the program, whose last line may lack its newline.
_MESSAGE = re.compile(rb"==(?i:PROF|ERROR|WARNING)== ?.*\n?")
_KERNEL_LIST = re.compile(rb"^Available Kernels:\r?\n(?:\d+\. .*\n)*", re.MULTILINE)
_LISTED_KERNELS = re.compile(rb"(?:\d+\. .*\n)*")
_SHUTDOWN = b"==PROF== Trying to shutdown target application\n"
_PROFILING = b"==PROF== Profiling"
# The end of a launch's line, which the program's own output can part from its start.
_PASSES = re.compile(rb"(?:\.{4}\d+%){0,2} - \d+ pass(?:es)?\r?\n")
_NSYS_PROGRESS = re.compile(
    rb"(?:Collecting data\.\.\.|Generating '[^'\n]*\.qdstrm'|Generated:|\t\S.*\.nsys-rep)\n"
    rb"|(?:\r\[\d/\d\] \[[^]\n]*\] [^\r\n]*)+\n?"
)
_APPLICATION_PASS = re.compile(rb"Application replay pass (\d+)")


class Output:
    """Holds a bounded amount however much is printed, and is never written to a file."""

    def __init__(self, *, is_traced: bool = False) -> None:
        self._is_traced = is_traced
        self.launches_finished = 0
        self.application_pass = 0
        self.processes_connected = 0
        self._lines_started = 0
        self._messages: list[bytes] = []
        self._kernel_list = b""
        self._in_kernel_list = False
        self._tail = b""
        self._program_bytes = 0
        self._pending = b""

    @property
    def launches_started(self) -> int:
        """A launch's line has no end until its last pass is done."""
        return self._lines_started + self._pending.count(_PROFILING)

    @property
    def is_replaying(self) -> bool:
        return self.launches_started > self.launches_finished

    def feed(self, chunk: bytes) -> None:
        """An empty chunk marks the end."""
        data = self._pending + chunk
        cut = data.rfind(b"\n") + 1 if chunk else len(data)
        if len(data) - cut > _LONGEST_LINE:
            cut = len(data)
        lines, self._pending = data[:cut], data[cut:]
        if self._is_traced:
            lines = _NSYS_PROGRESS.sub(b"", lines)
        program = _MESSAGE.sub(self._take_message, self._take_kernel_list(lines))
        if (unfinished := self._lines_started - self.launches_finished) > 0:
            program, finished = _PASSES.subn(b"", program, unfinished)
            self.launches_finished += finished
        self._program_bytes += len(program)
        self._tail = (self._tail + program)[-_TAIL_BYTES:]

    def log(self) -> str:
        """Everything that can explain a failure. Not redacted."""
        parts = (self._tail, b"\n", *self._messages, b"\n", self._kernel_list)
        return b"".join(parts).decode(errors="replace")

    def warnings(self) -> list[str]:
        lines = (message.decode(errors="replace").strip() for message in self._messages)
        prefix = "==WARNING== "
        return list(dict.fromkeys(s.removeprefix(prefix) for s in lines if s.startswith(prefix)))

    def program_tail(self, limit: int, secrets: Sequence[str]) -> str:
        """The program's last `limit` bytes. Redacted before the cut, which could split a secret."""
        text = redact_output(self._tail.decode(errors="replace"), secrets).strip()
        if self._program_bytes > _TAIL_BYTES:
            text = text[min(max(map(len, secrets), default=0), len(text)) :]
        if len(text.encode()) <= limit and self._program_bytes <= _TAIL_BYTES:
            return text
        end = text.encode()[-limit:].decode(errors="ignore")
        return f"[the end of {self._program_bytes:,} bytes; run it by itself to see all]\n{end}"

    def _take_message(self, match: re.Match[bytes]) -> bytes:
        message = match[0]
        self.processes_connected += message.count(b"Connected to process")
        # Its place among the errors tells a stop from a fault. It can be on a progress line.
        if _SHUTDOWN.strip() in message and _SHUTDOWN not in self._messages:
            self._messages.append(_SHUTDOWN)
        if application_pass := _APPLICATION_PASS.search(message):
            self.application_pass = int(application_pass[1])
        elif message.startswith(_PROFILING):
            self._lines_started += message.count(_PROFILING)  # ranks can share a line
            self.launches_finished += bool(_PASSES.search(message))
        elif not message.startswith(b"==PROF==") and message not in self._messages:
            # Warnings can't crowd out an error.
            room = _MESSAGES_KEPT if message.startswith(b"==ERROR==") else _MESSAGES_KEPT // 2
            if len(self._messages) < room:
                self._messages.append(message)
        return b""

    def _take_kernel_list(self, lines: bytes) -> bytes:
        found = _LISTED_KERNELS.match(lines) if self._in_kernel_list else _KERNEL_LIST.search(lines)
        if not found:
            return lines
        if len(self._kernel_list) < _LONGEST_LINE:
            self._kernel_list += found[0]
        self._in_kernel_list = found.end() == len(lines)
        return lines[: found.start()] + lines[found.end() :]
