"""One side of an HTTP/1.1 conversation. h11 does all parsing and framing."""

import socket
import time
from contextlib import suppress

import h11

from hive_sandbox.egress.gateway.relay import CHUNK, NOT_NOW, Count, has_left, readable, without_delay

MAX_HEAD_BYTES = 1 << 16
TLS_RECORD = 1 << 14
WRITE_SECONDS = 600

Headers = list[tuple[bytes, bytes]]


class Peer:
    def __init__(self, end: socket.socket, our_role: type[h11.CLIENT] | type[h11.SERVER]) -> None:
        self.end = end
        self.http = h11.Connection(our_role, max_incomplete_event_size=MAX_HEAD_BYTES)
        self.count_sent: Count | None = None
        self.count_received: Count | None = None
        without_delay(end)

    def next_event(self, seconds: float | None, waiting: socket.socket | None = None) -> object:
        """Raises TimeoutError unless a whole event comes in time. Gives up when the `waiting` client leaves."""
        deadline = None if seconds is None else time.monotonic() + seconds
        while (event := self.http.next_event()) is h11.NEED_DATA:
            self.http.receive_data(self._receive(deadline, waiting))
        return event

    def send(self, event: h11.Event) -> None:
        pieces = self.http.send_with_data_passthrough(event) or []
        self.end.settimeout(WRITE_SECONDS)
        # Small pieces travel together. A large one is not copied, since a slow reader keeps it in memory.
        for piece in pieces if sum(map(len, pieces)) > TLS_RECORD else filter(None, [b"".join(pieces)]):
            self.end.sendall(piece)
            if self.count_sent:
                self.count_sent(len(piece))

    def unread(self) -> bytes:
        return self.http.trailing_data[0]

    def can_go_on(self) -> bool:
        """Get ready for another request, if the last exchange allows one."""
        if is_reusable := self.http.our_state is self.http.their_state is h11.DONE:
            self.http.start_next_cycle()
        return is_reusable

    def _receive(self, deadline: float | None, waiting: socket.socket | None) -> bytes:
        self.end.setblocking(False)
        while True:
            try:
                data = self.end.recv(CHUNK)
            except NOT_NOW:
                ready = readable(*filter(None, (self.end, waiting)), seconds=deadline and deadline - time.monotonic())
                if not ready:
                    raise TimeoutError("it stalled") from None
                if waiting in ready:
                    if has_left(waiting):
                        raise ConnectionAbortedError("the client left") from None
                    waiting = None  # It has sent its next request early.
            else:
                # TLS hands over one small record at a time, and each event has its cost.
                with suppress(*NOT_NOW):
                    while len(data) in range(TLS_RECORD, CHUNK, TLS_RECORD) and (more := self.end.recv(TLS_RECORD)):
                        data += more
                if self.count_received:
                    self.count_received(len(data))
                return data
