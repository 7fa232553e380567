"""How a caller feeds, hears and steers a run."""

import os
import select
from _queue import SimpleQueue
from collections.abc import Callable
from typing import Any, NamedTuple

Sink = Callable[[bytes], object]


def discard(_data: bytes) -> None:
    """A `Sink` that drops everything."""


class Streams(NamedTuple):
    stdin: int | bytes = b""
    """A descriptor or the whole input. For a run with a terminal, the terminal's descriptor."""
    stdout: Sink = discard
    stderr: Sink = discard


class Control:
    """Steers a run from another thread or a signal handler."""

    def __init__(self) -> None:
        self.events: SimpleQueue[tuple[str, Any]] = SimpleQueue()
        self.signal = 0
        """The first signal that asked the run to stop."""
        self.running = False
        """From here on the run ends by itself in good order, and must not be interrupted by an exception."""

    def renew(self) -> "SimpleQueue[tuple[str, Any]]":
        """Start a new queue, so that nothing from an abandoned attempt reaches the next."""
        self.events = SimpleQueue()
        return self.events

    def stop(self, signal: int) -> None:
        """Send the command this signal, and kill it if it stays. A second call kills it at once."""
        self.signal = self.signal or signal
        self.events.put(("stop", signal))

    def resize(self) -> None:
        self.events.put(("resize", None))


def write_all(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(descriptor, rest) :]
        except BlockingIOError:
            select.select([], [descriptor], [])


def sink(descriptor: int) -> Sink:
    return lambda data: write_all(descriptor, data)
