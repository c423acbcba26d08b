"""Progress and cancellation, between a front end and a long operation."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field

from ncu_mcp.errors import NcuMcpError


@dataclass(frozen=True, slots=True)
class Watcher:
    """How a front end follows a long operation."""

    # Called with the work done, the total if known, and a message.
    on_progress: Callable[[float, float | None, str], None] = lambda done, total, message: None
    cancelled: threading.Event = field(default_factory=threading.Event)
    # Return a job id after this long. None waits for the end.
    patience_s: float | None = None

    def stop_if_cancelled(self) -> None:
        if self.cancelled.is_set():
            raise NcuMcpError("The call was cancelled.", "Call again if you still need it.")
