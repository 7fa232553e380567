"""Paths in this package are absolute strings: with tens of thousands of them, `Path` objects cost too much."""

import os
from collections.abc import Container, Iterable, Iterator
from pathlib import Path

from hive_sandbox.host.files import read_untrusted


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder + "/")


def within_any(path: str, folders: Container[str]) -> str:
    """The nearest of `folders` that is the path or lies above it, or ""."""
    while path and path not in folders:
        path = path.rpartition("/")[0]
    return path


def parent(path: str) -> str:
    return path.rpartition("/")[0]


def name_of(path: str) -> str:
    return path.rpartition("/")[2]


def above(path: str) -> Iterator[str]:
    while path := parent(path):
        yield path


def shown(path: str, workspace: str) -> str:
    return "." if path == workspace else path.removeprefix(workspace + "/")


def all_shown(paths: Iterable[str], workspace: str) -> list[str]:
    return sorted(shown(path, workspace) for path in paths)


def small_text(path: str) -> str:
    """The text of a small regular file, or ""."""
    return os.fsdecode(read_untrusted(Path(path)) or b"")


def inode(path: str) -> int:
    """0 if there is nothing at the path."""
    try:
        return os.lstat(path).st_ino
    except OSError:
        return 0


def names_in(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []
