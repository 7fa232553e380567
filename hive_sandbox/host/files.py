"""Careful file operations: private folders, atomic writes, locks, and reading what a sandbox wrote."""

import errno
import fcntl
import json
import os
import stat
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from hive_sandbox.errors import HiveError


def private_folder(path: Path) -> Path:
    """Create a folder of hive's own, and its parents, with mode 0700. A link in its place is refused."""
    if not os.path.lexists(path):
        if not path.parent.is_dir():
            private_folder(path.parent)
        with suppress(FileExistsError):
            path.mkdir(0o700)
    found = path.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.geteuid():
        raise HiveError(f"{path} should be a folder that you own, and not a link", "Remove it and try again.")
    return path


def write_atomically(path: Path, data: bytes, mode: int = 0o600, *, durable: bool = False) -> None:
    """Replace `path` whole or not at all. A link in its place is replaced, not followed."""
    draft = path.with_name(f".hive-{os.urandom(6).hex()}")
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            file.write(data)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(path)
    except BaseException as error:
        draft.unlink(missing_ok=True)
        if isinstance(error, OSError):
            error.filename = str(path)  # A full disk names no file, and the draft's name helps nobody.
        raise


def read_untrusted(path: Path, limit: int = 1 << 20) -> bytes | None:
    """The content of a regular file of at most `limit` bytes. None for a link, a pipe or anything else."""
    try:
        with open(path, "rb", opener=lambda p, f: os.open(p, f | os.O_NOFOLLOW | os.O_NONBLOCK)) as file:
            found = os.fstat(file.fileno())
            return file.read(found.st_size) if stat.S_ISREG(found.st_mode) and found.st_size <= limit else None
    except OSError:
        return None


def write_record(path: Path, version: int, fields: Mapping[str, Any], *, durable: bool = False) -> None:
    """Store a JSON record with its format version."""
    private_folder(path.parent)
    write_atomically(path, json.dumps({"version": version, **fields}).encode(), durable=durable)


def read_record(path: Path, version: int) -> dict[str, Any] | None:
    """Load a record that `write_record` stored, or None if there is none."""
    try:
        record: dict[str, Any] = json.loads(path.read_bytes())
        newer = record["version"] > version
    except FileNotFoundError:
        return None
    except (ValueError, KeyError, TypeError):
        raise HiveError(f"{path} is damaged", "Restore it from a backup, or move it away.") from None
    if newer:
        raise HiveError(f"{path} was written by a newer hive", "Upgrade hive.")
    return record


@contextmanager
def locked(path: Path, waiting: Callable[[], None] | None = None) -> Iterator[None]:
    """Hold an exclusive lock, calling `waiting` first if it is taken. The kernel frees it on a crash."""
    private_folder(path.parent)
    with open(path, "ab") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if waiting:
                waiting()
            fcntl.flock(file, fcntl.LOCK_EX)
        yield


def is_locked(path: Path) -> bool:
    """Whether a live process holds an exclusive lock on this file or folder."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except FileNotFoundError:
        return False
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    finally:
        os.close(descriptor)
    return False


def remove_tree(path: Path) -> None:
    """Delete a folder, even where a sandbox took away its permissions. Follows no link."""
    import shutil

    if path.is_symlink():
        path.unlink()
    shutil.rmtree(path, ignore_errors=True)
    if path.exists():
        with suppress(OSError):
            path.chmod(0o700)
        for folder, subfolders, _ in os.walk(path):
            for inner in (Path(folder, name) for name in subfolders):
                with suppress(OSError):
                    if not inner.is_symlink():
                        inner.chmod(0o700)
        shutil.rmtree(path, ignore_errors=True)


def explain(error: OSError) -> HiveError:
    """A refusal by the operating system, as a message with a cure."""
    cures: dict[int | None, str] = {
        errno.ENOSPC: "Free some disk space (`hive prune` may help) and try again.",
        errno.EDQUOT: "Free some disk space (`hive prune` may help) and try again.",
        errno.EACCES: "Check its owner and permissions.",
        errno.E2BIG: "Pass long text on stdin: `--prompt -`.",
    }
    place = f"{error.filename}: " if error.filename else ""
    return HiveError(f"{place}{error.strerror or error}", cures.get(error.errno, "Run `hive doctor`."))
