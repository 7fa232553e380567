"""Takes a snapshot, reading only the files whose metadata has changed since the last one."""

import marshal
import os
import stat
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress

from hive_sandbox.text import Notify, silent
from hive_sandbox.workspace.layout import Layout
from hive_sandbox.workspace.paths import name_of, parent
from hive_sandbox.workspace.snapshot import Entry, Folder, Snapshot
from hive_sandbox.workspace.store import CHUNK_BYTES, Store, digest
from hive_sandbox.workspace.tree import FOLDER_FLAGS, Tree

MAX_FILE_BYTES = 100 * 1024**2
CLOCK_TICK_NS, COARSE_CLOCK_TICK_NS = 20_000_000, 2_000_000_000
"""How long a file's times may stand still while it changes. Some file systems count in whole seconds."""
FIRST_PROGRESS_SECONDS, PROGRESS_SECONDS = 1, 3

Metadata = tuple[str, int, int, int, int, int]
"""A name, then the first fields of an `Entry`. No program can set a file's ctime back."""


class Capture:
    def __init__(
        self,
        store: Store,
        tree: Tree,
        max_bytes: int,
        notify: Notify = silent,
        only: Callable[[str], bool] | None = None,
    ) -> None:
        """With `only`, other files are noted but not kept."""
        self.store, self.tree, self.max_bytes, self.notify, self.only = store, tree, max_bytes, notify, only

    def take(
        self, layout: Layout, previous: Snapshot, *, ignored: Collection[str], stamps: Mapping[str, str]
    ) -> Snapshot:
        """`stamps` tell the states of left-out folders apart."""
        folders: dict[str, Folder] = {}
        names = {path: listing.files for path, listing in layout.folders.items() if path not in ignored}
        for path in ignored:
            if parent(path) in names:
                names[parent(path)] = [name for name in names[parent(path)] if name != name_of(path)]
        sizes: list[int] = []
        for path, files in names.items():
            with suppress(FileNotFoundError, NotADirectoryError):
                own, found = _metadata(path, files)
                folders[path] = Folder(self._mode(path, own), own.st_ino, _signature(found), "")
                if is_settled(own.st_ctime_ns, layout.started):
                    layout.versions[path] = own.st_ino, own.st_ctime_ns
                sizes += () if _is_history(path, layout) else [fields[2] for fields in found]
        limit = _size_limit(sizes, self.max_bytes)

        stale = []
        for path, folder in folders.items():
            known = previous.folders.get(path)
            if known and known.signature == folder.signature and known.listing and previous.size_limit == limit:
                folders[path] = folder._replace(listing=known.listing)
            else:
                stale.append(path)
        total, done, next_word = sum(len(names[path]) for path in stale), 0, time.monotonic() + FIRST_PROGRESS_SECONDS
        for path in stale:
            entries, known_files, found = {}, previous.files(path), []
            with suppress(FileNotFoundError, NotADirectoryError):
                found = _metadata(path, names[path])[1]
            for fields in found:
                name, entry = fields[0], Entry(*fields[1:], None)
                old, file = known_files.get(name), f"{path}/{name}"
                if old and old.is_settled and old.content is not None and old[:5] == entry[:5]:
                    entry = old
                elif (entry.size <= limit or _is_history(path, layout)) and (not self.only or self.only(file)):
                    entry = self.keep(file, entry)
                entries[name], done = entry, done + 1
                if time.monotonic() > next_word:
                    self.notify(f"taking a snapshot: {done:,} of {total:,} files")
                    next_word = time.monotonic() + PROGRESS_SECONDS
            signature = _signature(found) if all(entry.is_settled for entry in entries.values()) else ""
            folders[path] = folders[path]._replace(signature=signature, listing=self.store.put_json(entries))

        for path in (*layout.left_out, *layout.unreadable):
            if own_now := self.tree.lstat(path):
                folders[path] = Folder(self._mode(path, own_now), own_now.st_ino, stamps.get(path, ""), None)
        return Snapshot(self.store, folders, layout.git_folders, limit)

    def keep(self, path: str, entry: Entry) -> Entry:
        """The entry with its content, unless that cannot be read."""
        entry = entry._replace(is_settled=is_settled(entry.ctime, time.time_ns()))
        try:
            if entry.is_link:
                return entry._replace(content=self.tree.read_link(path))
            if not stat.S_ISREG(entry.mode):
                return entry._replace(content="" if stat.S_ISFIFO(entry.mode) else None)
            file = self.tree.open(path)
        except OSError:
            return entry._replace(is_settled=False)
        with file:
            # Bounded, since a file can grow as fast as it is read.
            chunks = (file.read(min(CHUNK_BYTES, entry.size - at)) for at in range(0, entry.size, CHUNK_BYTES))
            return entry._replace(content=self.store.put(chunks))

    def _mode(self, path: str, found: os.stat_result) -> int:
        return stat.S_IFDIR | self.tree.modes.get(path, stat.S_IMODE(found.st_mode))


def is_settled(ctime: int, now: int) -> bool:
    """Whether any write from `now` on is sure to move this ctime."""
    return ctime < now - (CLOCK_TICK_NS if ctime % 1_000_000_000 else COARSE_CLOCK_TICK_NS)


def _metadata(path: str, names: list[str]) -> tuple[os.stat_result, list[Metadata]]:
    folder, found, lstat = os.open(path, FOLDER_FLAGS), [], os.lstat
    try:
        for name in sorted(names):
            try:
                file = lstat(name, dir_fd=folder)
            except FileNotFoundError:
                continue
            found.append((name, file.st_mode, file.st_size, file.st_mtime_ns, file.st_ctime_ns, file.st_ino))
        return os.fstat(folder), found
    finally:
        os.close(folder)


def _signature(found: list[Metadata]) -> str:
    # Version 2 gives equal bytes for equal values. They are only ever hashed.
    return digest(marshal.dumps(found, 2))


def _is_history(folder: str, layout: Layout) -> bool:
    """Git's own files are kept whatever their size: without one pack, all the others are useless."""
    return folder in layout.in_git and "/lfs/objects/" not in folder and "/annex/objects/" not in folder


def _size_limit(sizes: list[int], max_bytes: int) -> int:
    """The size of the largest file to keep, halved until what is kept fits."""
    limit, total = MAX_FILE_BYTES, sum(sizes)
    while limit and total > max_bytes and sum(size for size in sizes if size <= limit) > max_bytes:
        limit //= 2
    return limit
