"""Run blocking calls beside the event loop, on none of the threads that carry the protocol."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")


def in_own_thread(work: Callable[[], T]) -> asyncio.Future[T]:
    """A daemon, unlike an executor's thread, doesn't hold up the server's exit."""
    outcome: Future[T] = Future()

    def run() -> None:
        if outcome.set_running_or_notify_cancel():
            try:
                outcome.set_result(work())
            except BaseException as error:  # raised again in whoever waits
                outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return asyncio.wrap_future(outcome)


class Turns:
    """Runs a few calls at a time, in the order of their arrival."""

    def __init__(self, at_once: int) -> None:
        self._free = asyncio.Semaphore(at_once)

    async def run(self, work: Callable[[], T]) -> T:
        """Work that is cancelled while it waits never starts.

        Work that has started holds its memory until it ends, so it holds its turn as long.
        """
        await self._free.acquire()
        try:
            running = in_own_thread(work)
        except RuntimeError:  # the system has no thread left
            self._free.release()
            raise
        running.add_done_callback(self._end_turn)
        await asyncio.wait([running])  # which leaves it running on a cancellation
        return running.result()

    def _end_turn(self, ended: asyncio.Future[T]) -> None:
        self._free.release()
        ended.exception()  # or asyncio would log the error of a cancelled call
