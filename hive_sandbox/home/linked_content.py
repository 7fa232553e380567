"""Brings in what the links inside projected folders point to, since their targets do not exist inside."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from hive_sandbox.home.config_source import ConfigSource
from hive_sandbox.home.staging import Staging

MAX_COPIED_BYTES = 200 << 20
MAX_COPIED_FILES = 20_000
UNSEARCHED = (".git", "node_modules", ".venv")


class LinkedContent:
    def __init__(self, source: ConfigSource, staging: Staging, mounted: Mapping[Path, str]) -> None:
        """`mounted` has every projected folder's real path and its place inside."""
        self.source, self.staging, self.mounted = source, staging, mounted
        self.bytes_left, self.files_left = MAX_COPIED_BYTES, MAX_COPIED_FILES

    def replace_links(self, folder: Path, target: str, depth: int) -> list[str]:
        """Stage the content of each link in a mounted folder. Returns the links that it replaces."""
        replaced = []
        for link in _links(str(folder), depth):
            inside = target + link.removeprefix(str(folder))
            named = os.path.normpath(os.path.join(os.path.dirname(link), text := os.readlink(link)))
            resolves_inside = not os.path.isabs(text) and named.startswith(f"{folder}/") and os.path.exists(link)
            if not resolves_inside and os.access(os.path.dirname(link), os.W_OK):
                self.copy(Path(link), inside)
                replaced.append(inside)
        return replaced

    def copy(self, path: Path, target: str, above: tuple[Path, ...] = ()) -> None:
        real = self.source.follow(path)
        if real is None or min(self.bytes_left, self.files_left) < 0:
            return
        if mount := next((folder for folder in self.mounted if real.is_relative_to(folder)), None):
            self.staging.link(target, self.mounted[mount] + str(real).removeprefix(str(mount)))
        elif real in above or (path.is_symlink() and path.parent.resolve().is_relative_to(real)):
            self.source.notices.append(f"skipped {path}: it is a loop")
        elif real.is_dir():
            self.staging.folder(target)
            for name in sorted(set(os.listdir(real)) - {".git", ".env"}):
                self.copy(real / name, f"{target}/{name}", (*above, real))
        else:
            self.bytes_left -= real.stat().st_size
            self.files_left -= 1
            if min(self.bytes_left, self.files_left) < 0:
                self.source.notices.append(f"skipped {path} and later links: they pass 200 MiB or 20,000 files")
            else:
                self.staging.copy(real, target)


def _links(folder: str, depth: int) -> Iterator[str]:
    try:
        entries = list(os.scandir(folder))
    except OSError:
        return
    for entry in entries:
        if entry.is_symlink():
            yield entry.path
        elif depth > 1 and entry.is_dir() and entry.name not in UNSEARCHED:
            yield from _links(entry.path, depth - 1)
