"""A thread for each connection, up to a limit."""

import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress

MAX_CONNECTIONS = 1024
STACK_BYTES = 1 << 19

Handler = Callable[[socket.socket], None]


def in_background(work: Callable[..., object], *args: object) -> None:
    threading.Thread(target=work, args=args, daemon=True).start()


class Pool:
    def __init__(self) -> None:
        self._room = threading.Semaphore(MAX_CONNECTIONS)

    def spawn(self, handler: Handler, client: socket.socket) -> None:
        """Serve `client` and close it. Past the limit it is closed at once."""

        def serve() -> None:
            try:
                with client, suppress(OSError):
                    handler(client)
            finally:
                self._room.release()

        if not self._room.acquire(blocking=False):
            return client.close()
        try:
            in_background(serve)
        except RuntimeError:
            self._room.release()
            client.close()

    def accept(self, listener: socket.socket, handler: Handler) -> None:
        """Serve whoever connects, until the listener is closed."""

        def keep_accepting() -> None:
            while listener.fileno() >= 0:
                try:
                    self.spawn(handler, listener.accept()[0])
                except OSError:
                    time.sleep(0.05)  # Out of descriptors, for now.

        in_background(keep_accepting)
