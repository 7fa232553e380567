"""Finds the files and folders that must read as empty in a sandbox."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from fnmatch import filter as matching
from pathlib import Path

from hive_sandbox.host.files import read_record, read_untrusted, write_record
from hive_sandbox.workspace import secrets
from hive_sandbox.workspace.git_index import Tracked
from hive_sandbox.workspace.layout import Layout, Listing
from hive_sandbox.workspace.left_out import BUILDS
from hive_sandbox.workspace.paths import is_within, name_of, shown, within_any

BUILD_FOLDER_DEPTH = 3
"""Builds copy `.env` files, and they put them near the top."""
RECORD_VERSION = 1


class Hidden:
    def __init__(
        self, layout: Layout, tracked: Tracked, hide: Sequence[str], reveal: Sequence[str], remembered: Sequence[str]
    ) -> None:
        self.paths: dict[str, bool] = {}
        """Each hidden path, and whether it is a folder."""
        self.tracked: list[str] = []
        """Hidden on the user's word, although git tracks them."""
        self._workspace, self._index, self._hide, self._reveal = layout.roots[0], tracked, hide, reveal
        self._last_words = [name_of(pattern) for pattern in hide]
        self._split: set[str] = set()

        for path in remembered:
            # Adding a secret to git's index, or moving its folder, must not reveal it to the next run.
            if (
                os.path.realpath(path) == path
                and os.path.lexists(path)
                and path not in layout.left_out
                and not self._is_committed(path)
            ):
                self._add(path)
        for folder, listing in self._searched(layout):
            if not (self.paths and within_any(folder, self.paths)):
                self._search(folder, listing)
        for path in layout.unreadable:
            # Its owner, and so the agent, could open it up, and nobody has seen what it holds.
            if os.path.lexists(path) and os.lstat(path).st_uid == os.geteuid() and path not in layout.roots:
                self._add(path)
        self.paths = {
            p: is_folder for p, is_folder in self.paths.items() if not within_any(os.path.dirname(p), self.paths)
        }

    def is_by_setting(self, path: str) -> bool:
        return secrets.is_listed(shown(path, self._workspace), self._hide)

    def _searched(self, layout: Layout) -> Iterator[tuple[str, Listing]]:
        for folder, listing in layout.folders.items():
            # Any folder can be made to look like a bare repository, so there only the refs are passed over.
            is_gits_own = folder in layout.in_git and ("/.git/" in f"{folder}/" or "/refs/" in f"{folder}/")
            if not is_gits_own and is_within(folder, self._workspace):
                yield folder, listing
        for top in layout.left_out:
            if top in self._split or any(is_within(f"{self._workspace}/{pattern}", top) for pattern in self._hide):
                yield from Layout([top]).folders.items()
            elif name_of(top) in BUILDS:
                yield from _upper_levels(top).folders.items()

    def _search(self, folder: str, listing: Listing) -> None:
        is_split = folder in self._split
        names = listing.files if is_split else secrets.secret_names(listing.files)
        names = names + [name for name in listing.folders if is_split or name.lower() in secrets.FOLDERS]
        by_default = set(names)
        for word in self._last_words:
            everything = listing.files + listing.folders
            names += matching(everything, word) + [word] * (word in everything)
        for name in dict.fromkeys(names):
            path = f"{folder}/{name}"
            if name in by_default or self.is_by_setting(path):
                self._consider(path)

    def _consider(self, path: str) -> None:
        inner, is_listed = shown(path, self._workspace), self.is_by_setting(path)
        # A link reads as its target, which is out of reach anyway unless it is in the workspace.
        real = os.path.realpath(path)
        is_reachable = real.startswith(self._workspace + "/") and os.path.exists(real)
        if not is_reachable or secrets.is_revealed(inner, self._reveal):
            return
        is_folder = os.path.isdir(real)
        if is_folder and real != path and not is_listed and name_of(path).lower() not in secrets.FOLDERS:
            return  # Such as a virtual environment linked as `.env`.
        is_tracked = self._index.has_under(real) if is_folder else self._index.blob(real) is not None
        if is_folder and ((is_tracked and not is_listed) or self._reveals_within(inner)):
            self._split.add(real)
        elif is_listed or not is_tracked:
            self._add(real)
            self.tracked += [real] * is_tracked

    def _add(self, path: str) -> None:
        inner = shown(path, self._workspace)
        is_folder = os.path.isdir(path)
        if not secrets.is_revealed(inner, self._reveal) and not (is_folder and self._reveals_within(inner)):
            self.paths[path] = is_folder

    def _reveals_within(self, folder: str) -> bool:
        return any(pattern.startswith((folder + "/", "*")) for pattern in self._reveal)

    def _is_committed(self, path: str) -> bool:
        """Whether git has this very content, which a sandbox that never saw it cannot arrange."""
        blob = self._index.blob(path)
        data = read_untrusted(Path(path)) if blob else None
        if not blob or data is None:
            return False
        return hashlib.new("sha1" if len(blob) == 20 else "sha256", b"blob %d\0%b" % (len(data), data)).digest() == blob


def _upper_levels(top: str) -> Layout:
    deepest = top.count("/") + BUILD_FOLDER_DEPTH
    return Layout([top], lambda path, _: path.count("/") >= deepest or name_of(path) == "node_modules")


def remembered_secrets(project_state: Path) -> list[str]:
    return list((read_record(project_state / "hidden.json", RECORD_VERSION) or {}).get("paths", ()))


def remember_secrets(project_state: Path, paths: Sequence[str]) -> None:
    known = remembered_secrets(project_state)
    if not set(paths) <= set(known):
        kept = {*filter(os.path.lexists, known), *paths}
        write_record(project_state / "hidden.json", RECORD_VERSION, {"paths": sorted(kept)})
