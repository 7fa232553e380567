"""Copies bytes both ways between two sockets."""

import select
import socket
from _ssl import SSLWantReadError, SSLWantWriteError
from collections.abc import Callable
from contextlib import suppress

CHUNK = 1 << 16
HALF_CLOSED_SECONDS = 600
"""How long one side may stay silent after the other has finished."""
NOT_NOW = (BlockingIOError, SSLWantReadError, SSLWantWriteError)

Count = Callable[[int], None]


class _Direction:
    """Holds at most one chunk, so a slow reader slows its writer and costs no memory."""

    def __init__(self, source: socket.socket, sink: socket.socket, held: bytes, count: Count | None) -> None:
        self.source, self.sink, self.held, self.count = source, sink, held, count
        self.is_open = True

    def move(self) -> bool:
        """Returns whether anything happened."""
        try:
            self.held = self.held or self.source.recv(CHUNK)
            if self.held:
                written = self.sink.send(self.held)
                self.held = self.held[written:]
                if self.count:
                    self.count(written)
                return True
        except NOT_NOW:
            return False
        except OSError:
            # What the other direction still has to deliver, such as an early error page, goes through.
            pass
        self.is_open = False
        stop(self.sink, socket.SHUT_WR)
        return True


def relay(
    near: socket.socket,
    far: socket.socket,
    *,
    outward: bytes = b"",
    inward: bytes = b"",
    sent: Count | None = None,
    received: Count | None = None,
) -> None:
    """Returns when both directions have ended. `outward` and `inward` were read already, and go first."""
    for end in (near, far):
        end.setblocking(False)
        without_delay(end)
    directions = [_Direction(near, far, outward, sent), _Direction(far, near, inward, received)]
    while directions := [direction for direction in directions if direction.is_open]:
        if not sum(direction.move() for direction in directions):
            wanted = dict.fromkeys((near, far), 0)
            for direction in directions:
                wanted[direction.sink if direction.held else direction.source] |= (
                    select.POLLOUT if direction.held else select.POLLIN
                )
            if not wait_for(wanted, None if len(directions) == 2 else HALF_CLOSED_SECONDS):
                return


def wait_for(wanted: dict[socket.socket, int], seconds: float | None) -> list[socket.socket]:
    poller = select.poll()
    for end, events in wanted.items():
        if events:
            poller.register(end, events)
    ready = dict(poller.poll(None if seconds is None else max(seconds, 0) * 1000))
    return [end for end in wanted if end.fileno() in ready]


def readable(*ends: socket.socket, seconds: float | None) -> list[socket.socket]:
    return wait_for(dict.fromkeys(ends, select.POLLIN), seconds)


def has_left(client: socket.socket) -> bool:
    try:
        return bool(readable(client, seconds=0)) and not client.recv(1, socket.MSG_PEEK)
    except OSError:
        return True


def without_delay(end: socket.socket) -> None:
    if end.family != socket.AF_UNIX:
        with suppress(OSError):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


def stop(end: socket.socket, how: int = socket.SHUT_RDWR) -> None:
    # The plain method, because a TLS socket's own would go on without encryption.
    with suppress(OSError):
        socket.socket.shutdown(end, how)
