"""The two ways to listen and to dial on a sandbox's loopback from outside."""

import ctypes
import json
import os
import socket
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NoReturn

from hive_sandbox.egress.gateway.threads import Handler
from hive_sandbox.egress.inside import multiplexer
from hive_sandbox.egress.inside.multiplexer import Multiplexer, dial_loopback, listen_at

Place = list[str | int]
Spawn = Callable[[Handler, socket.socket], None]
"""Serves a connection in a thread of its own, and closes it."""


class NamespaceDoor:
    """For a local engine. A socket stays in the network namespace where it was made, so nothing is relayed.

    A forked child joins the sandbox's namespace, makes sockets there and hands them over. It is forked
    before the gateway learns any key, and no process inside can see it.
    """

    def __init__(self) -> None:
        self._line, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._turn = threading.Lock()
        if os.fork() == 0:
            _make_sockets(theirs)
        theirs.close()

    def enter(self, pid: int) -> None:
        self._ask("enter", pid)

    def listen(self, place: Place) -> socket.socket | None:
        return self._ask("listen", place)

    def dial(self, port: int) -> socket.socket:
        def make(family: int) -> socket.socket:
            made = self._ask("socket", family)
            assert made
            return made

        return dial_loopback(port, make)

    def close(self) -> None:
        self._line.close()
        os.wait()

    def _ask(self, *order: object) -> socket.socket | None:
        with self._turn:
            self._line.send(json.dumps(order).encode())
            answer, descriptors, _, _ = socket.recv_fds(self._line, 4096, 1)
        if answer != b"+":
            raise OSError(answer.decode() or "the helper in the sandbox's network has ended")
        return socket.socket(fileno=descriptors[0]) if descriptors else None


def _make_sockets(line: socket.socket) -> NoReturn:
    try:
        os.closerange(0, line.fileno())
        root = ""
        while order := line.recv(4096):
            verb, argument = json.loads(order)
            try:
                made = None
                if verb == "enter":
                    _join(argument)
                    root = f"/proc/{argument}/root"
                else:
                    made = listen_at(argument, root) if verb == "listen" else socket.socket(argument)
            except OSError as error:
                line.send(str(error).encode())
            else:
                socket.send_fds(line, [b"+"], [made.fileno()] if made else [])
                if made:
                    made.close()
    finally:
        os._exit(0)


def _join(pid: int) -> None:
    libc = ctypes.CDLL(None, use_errno=True)
    for kind in ("user", "net"):
        # A rootful engine's containers share the host's user namespace.
        if not os.path.samefile(f"/proc/{pid}/ns/{kind}", f"/proc/self/ns/{kind}"):
            with open(f"/proc/{pid}/ns/{kind}", "rb") as namespace:
                if libc.setns(namespace.fileno(), 0):
                    raise OSError(f"cannot join its {kind} namespace: {os.strerror(ctypes.get_errno())}")


def open_stream_door(
    stream: socket.socket,
    inward: Sequence[tuple[Place, Handler]],
    published: Sequence[tuple[socket.socket, int]],
    spawn: Spawn,
) -> Multiplexer:
    """For a remote engine. `stream` is the input and output of a Python inside that runs its first line."""
    places = json.dumps([place for place, _ in inward])
    program = f"{Path(multiplexer.__file__).read_text()}\nserve_inside({places!r})"
    stream.sendall(json.dumps(program).encode() + b"\n")
    if stream.recv(1) != b"+":
        raise OSError("the relay inside did not start")

    def dial(route: int) -> socket.socket:
        handler = inward[route][1]
        ours, theirs = socket.socketpair()
        spawn(handler, theirs)
        return ours

    carrier = Multiplexer(os.dup(stream.fileno()), stream.detach(), dial, 0)
    for listener, port in published:
        carrier.offer(listener, port)
    return carrier
