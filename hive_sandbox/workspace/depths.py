"""Finds repositories in the folders that a snapshot leaves out, listing only the folders that have changed."""

import os
import stat
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from hive_sandbox.errors import HiveError
from hive_sandbox.host.files import read_record, write_record
from hive_sandbox.workspace.capture import is_settled
from hive_sandbox.workspace.layout import Layout, Unlock, list_folder
from hive_sandbox.workspace.paths import name_of

VERSION = 1


class Depths:
    def __init__(self, cache: Path) -> None:
        self._cache = cache
        self._known: dict[str, list[Any]] | None = None
        """For each folder: its ctime, its inode, its subfolders, and whether git could find a repository in it."""
        self._is_changed = False

    def search(self, tops: Iterable[str], unlock: Unlock | None) -> tuple[Layout, dict[str, str]]:
        """The repositories, and for each of `tops` a stamp that changes when a name in it does."""
        tops = list(tops)
        if self._known is None and tops:
            with suppress(HiveError):
                self._known = (read_record(self._cache, VERSION) or {}).get("folders")
        known, found, stamps, places = self._known or {}, {}, {}, set()
        for top in tops:
            pending, newest = [top], 0
            for path in pending:
                try:
                    own = os.lstat(path)
                    row = known.get(path)
                    if not row or row[0] != own.st_ctime_ns or row[1] != own.st_ino or own.st_mode & 0o500 != 0o500:
                        row = self._look(path, own, unlock)
                except OSError:
                    continue
                found[path] = row
                if own.st_mtime_ns > newest:
                    newest = own.st_mtime_ns
                if row[2]:
                    pending += [f"{path}/{name}" for name in row[2]]
                if row[3]:
                    places.add(path)
            stamps[top] = f"{len(pending)}:{newest}"
        self._known = found or self._known
        # A checkout's own files are of no interest, and each repository among them is a place of its own.
        return Layout(places, lambda path, _: name_of(path).lower() != ".git", unlock), stamps

    def save(self) -> None:
        if self._is_changed:
            self._is_changed = False
            with suppress(OSError):
                write_record(self._cache, VERSION, {"folders": self._known})

    def _look(self, path: str, own: os.stat_result, unlock: Unlock | None) -> list[Any]:
        if not stat.S_ISDIR(own.st_mode):
            raise NotADirectoryError(path)
        ctime = own.st_ctime_ns if is_settled(own.st_ctime_ns, time.time_ns()) else 0
        listing = list_folder(path, unlock)
        self._is_changed = True
        return [ctime, own.st_ino, listing.folders, any(listing.git_signs())]
