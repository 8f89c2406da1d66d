"""Runs an iterator on another thread, a few items ahead of its consumer."""

from collections.abc import Generator, Iterator
from contextvars import copy_context
from queue import SimpleQueue
from threading import Event, Semaphore, Thread
from typing import Any, TypeVar

from sklearn import config_context, get_config

T = TypeVar("T")

PATIENCE = 0.5  # seconds; a reader may wait for ever on a pipe, and Ctrl-C must not


def ahead(items: Iterator[T], depth: int) -> Generator[T, None, None]:
    """The same items and the same error, in order. Close it to stop the thread."""
    if depth == 0:
        yield from items
        return
    ready: SimpleQueue[tuple[Any, BaseException | None]] = SimpleQueue()
    room, is_closed, config = Semaphore(depth), Event(), get_config()

    def produce() -> None:
        try:
            with config_context(**config):  # which each thread has for itself
                while room.acquire() and not is_closed.is_set():
                    ready.put((next(items), None))
        except BaseException as error:
            ready.put((None, error))

    thread = Thread(target=copy_context().run, args=[produce], name="fit_stream", daemon=True)
    thread.start()
    try:
        while True:
            item, error = ready.get()
            if isinstance(error, StopIteration):
                return
            if error is not None:
                raise error
            room.release()
            yield item
    finally:
        is_closed.set()
        room.release()
        thread.join(PATIENCE)
