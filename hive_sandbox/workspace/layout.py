"""One walk over a workspace. It reads names only, and follows no link."""

import os
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple

from hive_sandbox.workspace.paths import name_of

LeavesOut = Callable[[str, "Listing | None"], bool]
"""Asked about a folder before it is listed, and again with its listing."""
Unlock = Callable[[str], bool]
"""Makes a folder readable, and says whether it could."""


class Listing(NamedTuple):
    files: list[str]
    """Everything that is not a folder."""
    folders: list[str]
    links: list[str]

    def git_signs(self) -> tuple[bool, str]:
        """Whether git could take this for a git folder, and the name of a `.git` in it."""
        # Letter case is ignored, as it is by the usual macOS file system.
        names = "/".join(("", *self.files, *self.folders, "")).lower()
        is_git = "/head/" in names and ("/commondir/" in names or ("/objects/" in names and "/refs/" in names))
        dot_gits = [n for n in (*self.files, *self.folders) if n.lower() == ".git"] if "/.git/" in names else [""]
        return is_git, max(dot_gits)


class Layout:
    def __init__(
        self,
        roots: Iterable[str],
        leaves_out: LeavesOut | None = None,
        unlock: Unlock | None = None,
        *,
        earlier: "Layout | None" = None,
        put_off_objects: bool = False,
    ) -> None:
        """Listings of an `earlier` walk are used where they provably still hold."""
        self.roots = tuple(roots)
        self.started = time.time_ns()
        self.versions: dict[str, tuple[int, int]] = {}
        """The inode and ctime for which a folder's listing holds, where a snapshot has seen them."""
        self.folders: dict[str, Listing] = {}
        """Each comes after its parent."""
        self.left_out: list[str] = []
        self.unreadable: list[str] = []
        self.git_folders: list[str] = []
        self.in_git: set[str] = set()
        """The git folders and every folder below them."""
        self.pointers: list[str] = []
        """Each `.git` that is a file or a link."""
        self._put_off: list[str] | None = [] if put_off_objects else None
        self._walk([(root, False) for root in self.roots], leaves_out, unlock, earlier)

    def complete(self) -> None:
        """Walk git's object folders, which are most of a small project and have no say in its mounts."""
        pending, self._put_off = [(path, True) for path in self._put_off or ()], None
        self._walk(pending, None, None, None)

    def _still_valid(self, path: str) -> Listing | None:
        if version := self.versions.get(path):
            with suppress(OSError):
                found = os.lstat(path)
                return self.folders[path] if version == (found.st_ino, found.st_ctime_ns) else None
        return None

    def _walk(
        self,
        pending: list[tuple[str, bool]],
        leaves_out: LeavesOut | None,
        unlock: Unlock | None,
        earlier: "Layout | None",
    ) -> None:
        while pending:
            path, in_git = pending.pop()
            may_leave = None if in_git or path in self.roots else leaves_out
            if may_leave and may_leave(path, None):
                self.left_out.append(path)
                continue
            try:
                listing = (earlier and earlier._still_valid(path)) or list_folder(path, unlock)
            except (FileNotFoundError, NotADirectoryError):
                continue
            except OSError:
                self.unreadable.append(path)
                continue
            if may_leave and may_leave(path, listing):
                self.left_out.append(path)
                continue
            self.folders[path] = listing
            is_git, dot_git = listing.git_signs()
            if is_git or name_of(path).lower() == ".git":
                self.git_folders.append(path)
                in_git = True
            if in_git:
                self.in_git.add(path)
            if dot_git and dot_git in listing.files:
                self.pointers.append(f"{path}/{dot_git}")
            for name in listing.folders:
                if is_git and name == "objects" and self._put_off is not None and name_of(path) == ".git":
                    self._put_off.append(f"{path}/{name}")
                else:
                    pending.append((f"{path}/{name}", in_git))


def list_folder(path: str, unlock: Unlock | None = None) -> Listing:
    listing = Listing([], [], [])
    try:
        # The dot makes a folder that can be listed but not entered fail here, not at each of its files.
        entries = os.scandir(path + "/.")
    except PermissionError:
        if not (unlock and unlock(path)):
            raise
        entries = os.scandir(path)
    with entries:
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                listing.folders.append(entry.name)
            else:
                listing.files.append(entry.name)
                if entry.is_symlink():
                    listing.links.append(entry.name)
    return listing
