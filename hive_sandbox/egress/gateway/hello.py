"""Reads the server name from the start of a TLS connection. OpenSSL does the parsing."""

import ssl
from contextlib import suppress

TLS_HANDSHAKE = b"\x16"
ACCESS_DENIED_ALERT = b"\x15\x03\x03\x00\x02\x02\x31"
MAX_HELLO_BYTES = 1 << 16


class Hello:
    def __init__(self) -> None:
        self.is_whole = False
        self.server_name: str | None = None
        self._size = 0
        self._incoming = ssl.MemoryBIO()
        names: list[str | None] = []
        self._names = names

        def note_name(_connection: object, name: str | None, _context: object) -> int:
            names.append(name)
            return ssl.ALERT_DESCRIPTION_ACCESS_DENIED

        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.sni_callback = note_name
        self._reader = context.wrap_bio(self._incoming, ssl.MemoryBIO(), server_side=True)

    def feed(self, data: bytes) -> None:
        """Raises ValueError for anything but the start of a ClientHello."""
        self._size += len(data)
        self._incoming.write(data)
        with suppress(ssl.SSLError):
            try:
                self._reader.do_handshake()
            except ssl.SSLWantReadError:
                if data and self._size <= MAX_HELLO_BYTES:
                    return
        if not self._names:
            raise ValueError("not a TLS ClientHello")
        self.is_whole, self.server_name = True, self._names[0]
