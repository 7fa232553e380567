"""A task's log: readable text, with known secret values masked before they reach the disk."""

import codecs
import json
import os
import re
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from hive_sandbox.engine.streams import write_all
from hive_sandbox.tasks.store import POLL_SECONDS, TaskStore
from hive_sandbox.text import printable, status_line

MASK = b"[masked]"
MIN_SECRET_BYTES = 6
"""Shorter values, such as `1` or `true`, are everywhere in ordinary output."""
MAX_ROUND_BYTES = 64 << 20


def spellings(secrets: Iterable[str]) -> set[bytes]:
    """Each value, each of its lines, and how it looks inside a JSON string."""
    forms = {form for value in secrets for form in (value, json.dumps(value)[1:-1], *value.splitlines())}
    return {data for form in forms if len(data := os.fsencode(form.strip())) >= MIN_SECRET_BYTES}


class Masker:
    """Masks one stream, holding back only what may turn out to be the start of a secret."""

    def __init__(self, secrets: Collection[str]) -> None:
        self._secrets, self._known = secrets, -1
        self._held = b""

    def feed(self, data: bytes, *, is_last: bool = False) -> bytes:
        if self._known != len(self._secrets):  # The launch fills the collection before the first output.
            self._known = len(self._secrets)
            self._forms = sorted(spellings(list(self._secrets)), key=len, reverse=True)
            self._pattern = re.compile(b"|".join(map(re.escape, self._forms)) or b"(?!)")
        data = self._held + data
        pieces, done = [], 0
        undecided = len(data) if is_last else self._first_undecided(data, 0)
        for found in self._pattern.finditer(data):
            if found.start() >= undecided:
                break
            pieces += [data[done : found.start()], MASK]
            done = found.end()
            if done > undecided:
                undecided = self._first_undecided(data, done)
        self._held = data[undecided:]
        return b"".join((*pieces, data[done:undecided]))

    def _first_undecided(self, data: bytes, start: int) -> int:
        first = len(data)
        for form in self._forms:
            at = max(start, len(data) - len(form) + 1)
            while (at := data.find(form[:1], at, first)) >= 0 and not form.startswith(data[at:]):
                at += 1
            first = first if at < 0 else at
        return first


class Log:
    """Appends to the file. Its sinks may be called from different threads."""

    def __init__(self, path: Path, secrets: Iterable[str]) -> None:
        self.secrets = set(secrets)
        self._descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        self._room = MAX_ROUND_BYTES
        self._is_mid_line = False

    def mask(self, text: str) -> str:
        return Masker(self.secrets).feed(text.encode(errors="replace"), is_last=True).decode(errors="replace")

    def say(self, line: str) -> None:
        self._append(b"\n" * self._is_mid_line + status_line(self.mask(line)).encode())

    def write(self, masked: bytes) -> None:
        if masked and self._room > 0:
            self._room -= len(masked)
            self._append(masked)
            if self._room <= 0:
                self.say(f"the output has passed {MAX_ROUND_BYTES >> 20} MiB, so the rest is not stored")

    def close(self) -> None:
        os.close(self._descriptor)

    def _append(self, data: bytes) -> None:
        write_all(self._descriptor, data)
        self._is_mid_line = not data.endswith(b"\n")


class Channel:
    """One output stream on its way into the log."""

    TAIL_BYTES = 16_000

    def __init__(self, log: Log, tail: bytearray) -> None:
        self._log, self._masker, self._tail = log, Masker(log.secrets), tail

    def feed(self, data: bytes, *, is_last: bool = False) -> None:
        masked = self._masker.feed(data, is_last=is_last)
        self._tail += masked
        del self._tail[: -self.TAIL_BYTES]
        self._log.write(masked)


def read_log(store: TaskStore, name: str, *, follow: bool = False) -> Iterator[str]:
    """Text that is safe for a terminal. With `follow` it ends when the task does."""
    decoder, offset = codecs.getincrementaldecoder("utf-8")("replace"), 0
    while True:
        is_last = not (store.get(name).is_active and follow)
        with suppress(FileNotFoundError), store.folder(name).log.open("rb") as file:
            file.seek(offset)
            while chunk := file.read(1 << 20):
                offset += len(chunk)
                text = re.sub(r"\x1b\[[0-9;?]*[A-Za-z]|\r(?=\n)", "", decoder.decode(chunk)).replace("\r", "\n")
                yield "\n".join(line if line.isprintable() else printable(line, "\t") for line in text.split("\n"))
        if is_last:
            return
        time.sleep(2 * POLL_SECONDS)
