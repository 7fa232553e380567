"""Many connections over one stream, for an engine in another kernel.

Both ends run this file. The one inside runs on the image's own Python, so it imports nothing of hive's.
Each connection has a window, so a stalled one holds up no other. Neither end trusts its peer.
"""

from __future__ import annotations

import json
import os
import selectors
import socket
import struct
from collections.abc import Callable
from contextlib import suppress

HEADER = struct.Struct("!BQI")
"""Kind, connection, and a value: the route for OPEN, and a number of bytes for DATA and CREDIT."""
OPEN, DATA, CREDIT, END, RESET = range(5)
CHUNK = 1 << 16
WINDOW = 1 << 18
MAX_BACKLOG = 1 << 20
MAX_CONNECTIONS = 1024
READ, WRITE = selectors.EVENT_READ, selectors.EVENT_WRITE


class Connection:
    def __init__(self, number: int, end: socket.socket) -> None:
        self.number, self.end = number, end
        self.inbox = bytearray()
        self.credit, self.owed = WINDOW, 0
        self.reading = self.writing = self.peer_sending = True


class Multiplexer:
    def __init__(self, source: int, sink: int, dial: Callable[[int], socket.socket], first_number: int) -> None:
        """`dial` connects a route that the peer opens. One end's `first_number` is odd, and the other's even."""
        self.source, self.sink, self.dial, self.next_number = source, sink, dial, first_number
        self.selector = selectors.DefaultSelector()
        self.connections: dict[int, Connection] = {}
        self.incoming, self.outgoing = bytearray(), bytearray()
        for descriptor in (source, sink):
            os.set_blocking(descriptor, False)

    def offer(self, listener: socket.socket, route: int) -> None:
        """Carry each connection that `listener` accepts to the peer's `route`."""
        listener.setblocking(False)
        self.selector.register(listener, READ, (listener, route))

    def run(self) -> None:
        """Returns when the peer has gone or has broken the protocol."""
        try:
            with suppress(EOFError, OSError):
                while True:
                    self._step()
        finally:
            for connection in self.connections.values():
                connection.end.close()

    def _step(self) -> None:
        # A peer that does not read gets nothing more, and then is not listened to either.
        self._watch(self.source, READ if len(self.outgoing) < 4 * MAX_BACKLOG else 0, None)
        self._watch(self.sink, WRITE if self.outgoing else 0, None)
        if len(self.outgoing) >= MAX_BACKLOG:
            with selectors.DefaultSelector() as only_peer:
                only_peer.register(self.sink, WRITE)
                if len(self.outgoing) < 4 * MAX_BACKLOG:
                    only_peer.register(self.source, READ)
                ready = only_peer.select()
        else:
            ready = self.selector.select()
        for key, events in ready:
            if isinstance(key.data, Connection):
                self._serve(key.data, events)
            elif key.data:
                self._accept(*key.data)
            elif key.fd == self.source:
                self._receive()
        if self.outgoing:
            with suppress(BlockingIOError):
                del self.outgoing[: os.write(self.sink, self.outgoing)]

    def _watch(self, descriptor: int, events: int, data: Connection | None) -> None:
        if descriptor not in self.selector.get_map():
            if events:
                self.selector.register(descriptor, events, data)
        elif events:
            self.selector.modify(descriptor, events, data)
        else:
            self.selector.unregister(descriptor)

    def _send(self, kind: int, number: int, value: int = 0, payload: bytes = b"") -> None:
        self.outgoing += HEADER.pack(kind, number, value)
        self.outgoing += payload

    def _accept(self, listener: socket.socket, route: int) -> None:
        with suppress(OSError):
            self._add(self.next_number, listener.accept()[0])
            self._send(OPEN, self.next_number, route)
            self.next_number += 2

    def _add(self, number: int, end: socket.socket) -> None:
        if len(self.connections) >= MAX_CONNECTIONS:
            end.close()
            raise ConnectionRefusedError
        end.setblocking(False)
        with suppress(OSError):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.connections[number] = Connection(number, end)
        self._serve(self.connections[number], 0)

    def _receive(self) -> None:
        data = os.read(self.source, WINDOW)
        if not data:
            raise EOFError
        self.incoming += data
        while len(self.incoming) >= HEADER.size:
            kind, number, value = HEADER.unpack_from(self.incoming)
            length = HEADER.size + (value if kind == DATA else 0)
            if kind > RESET or length > HEADER.size + CHUNK:
                raise EOFError
            if len(self.incoming) < length:
                return
            self._obey(kind, number, value, self.incoming[HEADER.size : length])
            del self.incoming[:length]

    def _obey(self, kind: int, number: int, value: int, payload: bytearray) -> None:
        connection = self.connections.get(number)
        if kind == OPEN:
            if connection or number % 2 == self.next_number % 2:
                raise EOFError
            try:
                self._add(number, self.dial(value))
            except (OSError, LookupError):
                self._send(RESET, number)
        elif connection:
            if kind == DATA and connection.writing:
                connection.inbox += payload
            connection.credit += value if kind == CREDIT else 0
            connection.peer_sending &= kind not in (END, RESET)
            # What the peer sent before it gave up is still delivered.
            connection.reading &= kind != RESET
            if len(connection.inbox) > WINDOW:
                raise EOFError
            self._serve(connection, WRITE)

    def _serve(self, connection: Connection, events: int) -> None:
        if connection.number not in self.connections:
            return
        try:
            with suppress(BlockingIOError):
                if events & READ and connection.reading and connection.credit and len(self.outgoing) < MAX_BACKLOG:
                    self._read(connection)
            with suppress(BlockingIOError):
                if events & WRITE and connection.writing:
                    self._write(connection)
        except OSError:
            self._send(RESET, connection.number)
            connection.reading = connection.writing = False
        wanted = READ if connection.reading and connection.credit else 0
        wanted |= WRITE if connection.writing and connection.inbox else 0
        self._watch(connection.end.fileno(), wanted, connection)
        if not (connection.reading or connection.writing):
            self.connections.pop(connection.number).end.close()

    def _read(self, connection: Connection) -> None:
        data = connection.end.recv(min(CHUNK, connection.credit))
        connection.credit -= len(data)
        connection.reading = bool(data)
        self._send(DATA if data else END, connection.number, len(data), data)

    def _write(self, connection: Connection) -> None:
        if connection.inbox:
            written = connection.end.send(connection.inbox)
            del connection.inbox[:written]
            connection.owed += written
        if connection.owed >= CHUNK:
            self._send(CREDIT, connection.number, connection.owed)
            connection.owed = 0
        if not (connection.inbox or connection.peer_sending):
            connection.writing = False
            connection.end.shutdown(socket.SHUT_WR)


def listen_at(place: list[str | int], root: str = "") -> socket.socket | None:
    """Listen at [PATH] or [ADDRESS, PORT]. None means that this kernel has no IPv6 loopback."""
    if len(place) == 1:
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(f"{root}{place[0]}")
        os.chmod(f"{root}{place[0]}", 0o666)
        listener.listen(MAX_CONNECTIONS)
        return listener
    family = socket.AF_INET6 if ":" in str(place[0]) else socket.AF_INET
    if family == socket.AF_INET6:
        try:
            socket.create_server(("::1", 0), family=family).close()
        except OSError:
            return None
    return socket.create_server(tuple(place), family=family, backlog=MAX_CONNECTIONS)


def dial_loopback(port: int, make: Callable[[int], socket.socket] = socket.socket) -> socket.socket:
    """Connect to a server on either loopback address."""

    def dial(family: int, address: str) -> socket.socket:
        end = make(family)
        try:
            end.settimeout(5)
            end.connect((address, port))
        except OSError:
            end.close()
            raise
        return end

    try:
        return dial(socket.AF_INET, "127.0.0.1")
    except OSError:
        return dial(socket.AF_INET6, "::1")


def serve_inside(places: str) -> None:
    """Listen at `places`, whose positions are their routes. The host's routes are ports in here."""
    import resource

    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    multiplexer = Multiplexer(0, 1, dial_loopback, 1)
    for route, place in enumerate(json.loads(places)):
        if listener := listen_at(place):
            multiplexer.offer(listener, route)
    if os.getuid() == 0:
        # It was root only to take a port below 1024.
        os.setgid(1)
        os.setuid(1)
    os.write(1, b"+")
    multiplexer.run()
