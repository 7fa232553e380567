"""Separates the entrypoint's marked records from the output around them."""

from collections.abc import Iterator

MAX_RECORD_BYTES = 1 << 16


class RecordSplitter:
    def __init__(self, run_id: str) -> None:
        # 0xFE never occurs in UTF-8, so text is never held back as the possible start of a record.
        self.opening = b"\xfehive-" + run_id.encode() + b":"
        self.held = b""

    def feed(self, chunk: bytes) -> Iterator[bytes | str]:
        """Yields output as bytes, and records as text."""
        data, self.held = self.held + chunk, b""
        while (start := data.find(self.opening)) >= 0:
            end = data.find(b"\xff", start)
            if end < 0 and len(data) - start > MAX_RECORD_BYTES:
                break
            if start:
                yield data[:start]
            if end < 0:
                self.held = data[start:]
                return
            yield data[start + len(self.opening) : end].decode(errors="replace").replace("\r", "")
            data = data[end + 1 :]
        tail = data.rfind(b"\xfe", -len(self.opening))
        if tail >= 0 and self.opening.startswith(data[tail:]):
            data, self.held = data[:tail], data[tail:]
        if data:
            yield data
