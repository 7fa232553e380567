"""A workspace at one moment, and the differences between two such moments."""

import stat
from collections.abc import Iterator
from typing import NamedTuple

from hive_sandbox.workspace.git_index import index_entries
from hive_sandbox.workspace.layout import LeavesOut, Listing
from hive_sandbox.workspace.paths import name_of, parent, within_any
from hive_sandbox.workspace.store import Store, digests_in


class Entry(NamedTuple):
    mode: int
    size: int
    mtime: int
    ctime: int
    inode: int
    content: str | None
    """A reference into the store, or a link's target. None for what was left out."""
    is_settled: bool = True
    """False if it was so fresh that another write could have gone by without moving its times."""

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)

    @property
    def is_link(self) -> bool:
        return stat.S_ISLNK(self.mode)


class Folder(NamedTuple):
    mode: int
    inode: int
    signature: str
    """While the metadata of its files gives this, they need not be read again."""
    listing: str | None
    """A reference to its entries other than folders. None if it was left out."""


class Change(NamedTuple):
    path: str
    old: Entry | None
    new: Entry | None


class Snapshot:
    def __init__(self, store: Store, folders: dict[str, Folder], git_folders: list[str], size_limit: int) -> None:
        self.store, self.folders, self.git_folders, self.size_limit = store, folders, git_folders, size_limit
        self._last: tuple[str, dict[str, Entry]] = ("", {})

    @classmethod
    def load(cls, store: Store, reference: str) -> "Snapshot":
        folders, git_folders, size_limit = store.get_json(reference) if reference else ({}, [], 0)
        return cls(store, {path: Folder(*fields) for path, fields in folders.items()}, git_folders, size_limit)

    def save(self) -> str:
        reference = self.store.put_json([dict(sorted(self.folders.items())), sorted(self.git_folders), self.size_limit])
        self.store.set_note("latest", reference)
        self.store.commit()
        return reference

    @property
    def left_out(self) -> list[str]:
        return [path for path, folder in self.folders.items() if folder.listing is None]

    def files(self, path: str) -> dict[str, Entry]:
        reference = self.folders[path].listing if path in self.folders else None
        if not reference:
            return {}
        if reference != self._last[0]:
            self._last = reference, {name: Entry(*fields) for name, fields in self.store.get_json(reference).items()}
        return self._last[1]

    def entry(self, path: str) -> Entry | None:
        if folder := self.folders.get(path):
            return Entry(folder.mode, 0, 0, 0, folder.inode, None if folder.listing is None else "")
        return self.files(parent(path)).get(name_of(path))

    def read(self, entry: Entry | None) -> bytes:
        """The content of a regular file that was kept, or nothing."""
        return self.store.get(entry.content) if entry and entry.content and stat.S_ISREG(entry.mode) else b""

    def digests(self, seen: set[str]) -> Iterator[str]:
        """The chunks that this needs, but for those of listings in `seen`, which it adds to."""
        for path, folder in self.folders.items():
            if folder.listing and folder.listing not in seen:
                seen.add(folder.listing)
                yield from digests_in(folder.listing)
                for entry in self.files(path).values():
                    yield from digests_in(entry.content or "") if stat.S_ISREG(entry.mode) else ()

    def keeping_decisions(self, rule: LeavesOut) -> LeavesOut:
        """Apply `rule` to new folders only, so that a run cannot hide its changes by making a folder fit it."""

        def leaves_out(path: str, listing: Listing | None) -> bool:
            if folder := self.folders.get(path):
                return folder.listing is None
            return rule(path, listing)

        return leaves_out


def is_same(one: Entry | None, other: Entry | None) -> bool:
    if one is None or other is None:
        return one is other
    if one.is_folder or other.is_folder:
        return one.mode == other.mode
    if one.content is None or other.content is None:
        return (one.mode, one.size, one.mtime, one.inode) == (other.mode, other.size, other.mtime, other.inode)
    return (one.mode, one.content) == (other.mode, other.content)


def changes(old: Snapshot, new: Snapshot) -> list[Change]:
    """In path order. Nothing is known about what lies in a folder that either left out."""
    paths, unknown = set(), {*old.left_out, *new.left_out}
    for path in old.folders.keys() | new.folders.keys():
        one, other = old.folders.get(path), new.folders.get(path)
        if one == other:
            continue
        paths.add(path)
        if (one and one.listing) != (other and other.listing):
            before, after = old.files(path), new.files(path)
            paths |= {f"{path}/{n}" for n in before.keys() | after.keys() if not is_same(before.get(n), after.get(n))}
    found = (Change(path, old.entry(path), new.entry(path)) for path in sorted(paths, key=lambda p: p.rpartition("/")))
    return sorted(c for c in found if not is_same(c.old, c.new) and not within_any(parent(c.path), unknown))


def is_index_refresh(change: Change, snapshot: Snapshot) -> bool:
    """Even `git status` rewrites the index, with new file times and the same content."""
    if name_of(change.path) != "index" or parent(change.path) not in snapshot.git_folders:
        return False
    old, new = snapshot.read(change.old), snapshot.read(change.new)
    return old[:12] == new[:12] != b"" and any(
        (entries := list(index_entries(old, size))) == list(index_entries(new, size))
        and len(entries) == int.from_bytes(old[8:12])
        for size in (20, 32)
    )
