"""Content by its hash, in one SQLite file per project. A transaction makes a snapshot whole or absent."""

import hashlib
import json
import sqlite3
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from hive_sandbox.errors import HiveError

VERSION = 1
CHUNK_BYTES = 1 << 20
"""A large file that changed a little shares most of its chunks with its last version."""
DIGEST_LENGTH = 40
SCHEMA = f"""
PRAGMA page_size = 16384; PRAGMA auto_vacuum = FULL;
BEGIN;
CREATE TABLE chunks (digest TEXT PRIMARY KEY, data BLOB NOT NULL);
CREATE TABLE notes (name TEXT PRIMARY KEY, value);
PRAGMA user_version = {VERSION};
COMMIT;
"""


class Store:
    """A reference to some content is the digests of its chunks, joined."""

    def __init__(self, path: Path | None) -> None:
        """With no path, the store is in memory."""
        self.path = path
        if path and not path.exists():
            path.touch(0o600)
        self._db = sqlite3.connect(path or ":memory:", timeout=600)
        version = self._db.execute("PRAGMA user_version").fetchone()[0]
        if version > VERSION:
            raise HiveError(f"{path} was written by a newer hive", "Upgrade hive.")
        self._db.execute("PRAGMA synchronous = NORMAL")
        if not version:
            self._db.executescript(SCHEMA)

    def put(self, chunks: Iterable[bytes]) -> str:
        digests = []
        for chunk in chunks:
            digests.append(digest(chunk))
            self._db.execute("INSERT OR IGNORE INTO chunks VALUES (?, ?)", (digests[-1], chunk))
        return "".join(digests)

    def put_json(self, value: object) -> str:
        data = json.dumps(value, separators=(",", ":")).encode()
        return self.put(data[at : at + CHUNK_BYTES] for at in range(0, len(data), CHUNK_BYTES))

    def chunks(self, reference: str) -> Iterator[bytes]:
        for wanted in digests_in(reference):
            row = self._db.execute("SELECT data FROM chunks WHERE digest = ?", (wanted,)).fetchone()
            if not row or digest(row[0]) != wanted:
                raise sqlite3.DatabaseError("stored content is missing or damaged")
            yield row[0]

    def get(self, reference: str) -> bytes:
        return b"".join(self.chunks(reference))

    def get_json(self, reference: str) -> Any:
        return json.loads(self.get(reference))

    def note(self, name: str) -> Any:
        row = self._db.execute("SELECT value FROM notes WHERE name = ?", (name,)).fetchone()
        return row and row[0]

    def set_note(self, name: str, value: str | int) -> None:
        if self.note(name) != value:
            self._db.execute("INSERT OR REPLACE INTO notes VALUES (?, ?)", (name, value))

    def sizes(self) -> dict[str, int]:
        return dict(self._db.execute("SELECT digest, length(data) FROM chunks"))

    def drop(self, digests: Collection[str]) -> None:
        self._db.executemany("DELETE FROM chunks WHERE digest = ?", ((name,) for name in digests))

    def commit(self) -> None:
        self._db.commit()

    def close(self) -> None:
        self._db.close()


@contextmanager
def open_store(path: Path) -> Iterator[Store]:
    try:
        with closing(Store(path)) as store:
            yield store
    except sqlite3.Error as error:
        is_damaged = not isinstance(error, sqlite3.OperationalError)
        cure = f"To start a new history, delete {path.parent}." if is_damaged else "Check that its disk has room."
        raise HiveError(f"{path}: {error}", cure) from None


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:DIGEST_LENGTH]


def digests_in(reference: str) -> Iterator[str]:
    return (reference[at : at + DIGEST_LENGTH] for at in range(0, len(reference), DIGEST_LENGTH))
