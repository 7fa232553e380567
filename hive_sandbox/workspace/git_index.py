"""Reads git's index without git, which would cost a process and would obey the repository's config."""

import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from hive_sandbox.host.files import read_untrusted
from hive_sandbox.workspace.git_folders import checkout_above, common_folder, git_folder_of
from hive_sandbox.workspace.paths import names_in, small_text

MAX_INDEX_BYTES = 1 << 29


def index_entries(data: bytes, hash_bytes: int) -> Iterator[tuple[bytes, bytes, bytes]]:
    """Each entry's path, object id, and mode with flags. Ends where the data stops making sense."""
    if len(data) < 12 or data[:4] != b"DIRC":
        return
    version, total = data[7], int.from_bytes(data[8:12])
    at, path = 12, b""
    for _ in range(total):
        flags = at + 40 + hash_bytes
        if flags + 4 > len(data):
            return
        name = start = flags + (4 if data[flags] & 0x40 else 2)
        kept = b""
        if version == 4:
            # The path is the previous one, less some bytes, plus a new ending.
            dropped = -1
            for byte in data[name : name + 4]:
                dropped, start = (dropped + 1) << 7 | byte & 0x7F, start + 1
                if byte < 0x80:
                    break
            kept = path[: len(path) - dropped]
        if (end := data.find(b"\0", start)) < 0:
            return
        path = kept + data[start:end]
        yield path, data[at + 40 : flags], data[at + 24 : at + 28] + data[flags:name]
        at = end + 1 if version == 4 else at + (end - at + 8 & ~7)


def hash_size(git_folder: str) -> int:
    return 32 if "objectformat=sha256" in "".join(small_text(f"{common_folder(git_folder)}/config").split()) else 20


class Index:
    def __init__(self, git_folder: str) -> None:
        self.git_folder = git_folder
        # A split index keeps most of its entries in a second file.
        names = [name for name in names_in(git_folder) if name == "index" or name.startswith("sharedindex.")]
        self.parts = [read_untrusted(Path(git_folder, name), MAX_INDEX_BYTES) or b"" for name in names]

    def may_hold(self, text: bytes) -> bool:
        """Before version 4 paths are spelled out, so a search settles the usual case without parsing."""
        return any(data[7:8] == b"\4" or text in data for data in self.parts)

    @cached_property
    def blobs(self) -> dict[bytes, bytes]:
        size = hash_size(self.git_folder)
        return {path: blob for data in self.parts for path, blob, _ in index_entries(data, size)}

    @cached_property
    def all_paths(self) -> bytes:
        return b"\0" + b"/\0".join(self.blobs) + b"/"


class Tracked:
    """Answers for the nearest repository above each path."""

    def __init__(self) -> None:
        self._indexes: dict[str, Index] = {}

    def has_under(self, folder: str) -> bool:
        """True for a submodule too."""
        index, inner = self._locate(folder)
        is_possible = index.may_hold(inner + b"/") or index.may_hold(inner + b"\0")
        return is_possible and b"\0" + inner + b"/" in index.all_paths

    def blob(self, path: str) -> bytes | None:
        """The object id that the index has for this file."""
        index, inner = self._locate(path)
        return index.blobs.get(inner) if index.may_hold(inner + b"\0") else None

    def _locate(self, path: str) -> tuple[Index, bytes]:
        checkout = checkout_above(path)
        if checkout not in self._indexes:
            self._indexes[checkout] = Index(git_folder_of(f"{checkout}/.git") if checkout else "")
        return self._indexes[checkout], os.fsencode(path[len(checkout) + 1 :])
