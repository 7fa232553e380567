"""Keeps what the closing check took out of a workspace, so that it can be read and put back."""

import os
import stat
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from hive_sandbox.errors import HiveError
from hive_sandbox.host.files import private_folder, read_record, write_record
from hive_sandbox.workspace.store import CHUNK_BYTES
from hive_sandbox.workspace.tree import Tree

VERSION = 1
MAX_COPY_BYTES = 100 * 1024**2
ITEMS_SAVED_SINGLY = 20
"""Past that it is a flood, which must not slow the check to a halt."""


class Item(NamedTuple):
    path: str
    reason: str
    mode: int
    link: str
    copy: str
    """Its content, never executable. "" for a link, or if no copy could be made."""
    replacement: str = ""


class Quarantine:
    def __init__(self, folder: Path, tree: Tree) -> None:
        self.folder, self.tree = folder, tree
        # A check that was itself interrupted has left some already.
        self.items = [Item(*fields) for fields in (read_record(folder / "items.json", VERSION) or {}).get("items", ())]
        self.failures: list[str] = []

    def take(self, path: str, reason: str, replacement: str = "") -> None:
        """Save the file, then remove it or give it a harmless content."""
        if not (found := self.tree.lstat(path)):
            return
        try:
            try:
                self._copy(path, reason, found, replacement)
            except OSError:
                # Filling the disk must not keep a hook in place, and a new name takes no room.
                self.tree.move(path, f"{path}.{os.urandom(6).hex()}.sample")
                self.items.append(Item(path, f"{reason}; no room for a copy, so it was renamed", 0, "", ""))
            if self.tree.lstat(path):
                self.tree.remove(path)
            if replacement:
                mode = found.st_mode if stat.S_ISREG(found.st_mode) else 0o644
                self.tree.write(path, mode, [os.fsencode(replacement)])
        except OSError as error:
            if self.tree.lstat(path):
                self.failures.append(f"{path} ({reason}): {error.strerror}")

    def save(self) -> None:
        if self.items:
            # The copies are made and the report names them, so a full disk costs only the list.
            with suppress(OSError):
                write_record(self.folder / "items.json", VERSION, {"items": self.items}, durable=True)

    def restore(self, item: Item) -> None:
        if not (item.link or item.copy):
            raise HiveError(f"there is no copy of {item.path}", "Look for it beside its old place.", 1)
        self.tree.write(item.path, item.mode, item.link or [Path(item.copy).read_bytes()])

    def _copy(self, path: str, reason: str, found: os.stat_result, replacement: str) -> None:
        link = self.tree.read_link(path) if stat.S_ISLNK(found.st_mode) else ""
        copy = ""
        if stat.S_ISREG(found.st_mode):
            if found.st_size > MAX_COPY_BYTES:
                raise OSError("too large")
            copy = str(private_folder(self.folder) / f"{os.urandom(3).hex()}-{os.path.basename(path)[:50]}")
            with self.tree.open(path) as source, open(copy, "wb") as target:
                target.writelines(source.read(CHUNK_BYTES) for _ in range(0, found.st_size, CHUNK_BYTES))
        self.items.append(Item(path, reason, found.st_mode, link, copy, replacement))
        if len(self.items) <= ITEMS_SAVED_SINGLY:
            self.save()
