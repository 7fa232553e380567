"""Reads and writes under a workspace through folder descriptors, so that no link can lead elsewhere."""

import errno
import os
import stat
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import BinaryIO, Self

from hive_sandbox.workspace.paths import name_of, parent, within_any

FOLDER_FLAGS = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
DRAFT_PREFIX = ".hive-draft-"


class Tree:
    """Where a sandbox took away the owner's permissions, they are granted until this is closed."""

    def __init__(self, roots: Sequence[str], undo_id: str = "") -> None:
        self.roots = roots
        self.draft = DRAFT_PREFIX + (undo_id or os.urandom(6).hex())
        """No sandbox may know this name, or it could block a write by taking it."""
        self.modes: dict[str, int] = {}
        """The permissions that each path gets on closing."""
        self._open: list[tuple[str, int]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        while self.modes:
            for path in sorted(self.modes, reverse=True):
                with suppress(OSError):
                    self._change_mode(path, self.modes[path])
                del self.modes[path]
        self._leave("")

    def folder(self, path: str, *, writing: bool = False) -> int:
        """A descriptor that is good until the next call."""
        self._leave(path)
        reached = self._open[-1][0] if self._open else within_any(path, self.roots)
        if not reached:
            raise OSError(errno.EPERM, "outside the workspace", path)
        if not self._open:
            self._enter(reached, reached, None)
        for name in path[len(reached) :].split("/")[1:]:
            if name in ("", ".", ".."):
                raise OSError(errno.EPERM, "outside the workspace", path)
            reached = f"{reached}/{name}"
            self._enter(reached, name, self._open[-1][1])
        descriptor = self._open[-1][1]
        if writing:
            self._grant(path, descriptor, stat.S_IRWXU)
        return descriptor

    def unlock(self, path: str) -> bool:
        try:
            self.folder(path)
        except OSError:
            return False
        return True

    def lstat(self, path: str) -> os.stat_result | None:
        try:
            return os.lstat(name_of(path), dir_fd=self.folder(parent(path)))
        except OSError:
            return None

    def read_link(self, path: str) -> str:
        return os.readlink(name_of(path), dir_fd=self.folder(parent(path)))

    def open(self, path: str) -> BinaryIO:
        """Open a regular file for reading."""
        name, folder = name_of(path), self.folder(parent(path))
        flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
        try:
            descriptor = os.open(name, flags, dir_fd=folder)
        except PermissionError:
            mode = stat.S_IMODE(os.lstat(name, dir_fd=folder).st_mode)
            _chmod(name, folder, mode | stat.S_IRUSR)
            descriptor = os.open(name, flags, dir_fd=folder)
            os.fchmod(descriptor, mode)
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            os.close(descriptor)
            raise OSError(errno.EINVAL, "not a regular file", path)
        return open(descriptor, "rb", buffering=0)

    def write(self, path: str, mode: int, content: Iterable[bytes] | str) -> None:
        """Put a file, a pipe, or a link to `content` at the path, whole or not at all."""
        folder = self.folder(parent(path), writing=True)
        try:
            if isinstance(content, str):
                os.symlink(content, self.draft, dir_fd=folder)
            elif stat.S_ISFIFO(mode):
                os.mkfifo(self.draft, dir_fd=folder)
                _chmod(self.draft, folder, stat.S_IMODE(mode))
            else:
                with open(
                    os.open(self.draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder), "wb"
                ) as file:
                    file.writelines(content)
                    file.flush()
                    os.fchmod(file.fileno(), stat.S_IMODE(mode))
            os.rename(self.draft, name_of(path), src_dir_fd=folder, dst_dir_fd=folder)
        except BaseException:
            with suppress(OSError):
                os.unlink(self.draft, dir_fd=folder)
            raise

    def make_folder(self, path: str) -> None:
        os.mkdir(name_of(path), 0o700, dir_fd=self.folder(parent(path), writing=True))

    def remove(self, path: str) -> None:
        """A folder must be empty."""
        name, folder = name_of(path), self.folder(parent(path), writing=True)
        (os.rmdir if stat.S_ISDIR(os.lstat(name, dir_fd=folder).st_mode) else os.unlink)(name, dir_fd=folder)
        self.modes.pop(path, None)

    def move(self, source: str, target: str) -> None:
        origin = os.dup(self.folder(parent(source), writing=True))
        try:
            destination = self.folder(parent(target), writing=True)
            os.rename(name_of(source), name_of(target), src_dir_fd=origin, dst_dir_fd=destination)
        finally:
            os.close(origin)

    def _enter(self, path: str, name: str, folder: int | None) -> None:
        try:
            descriptor = os.open(name, FOLDER_FLAGS, dir_fd=folder)
        except PermissionError:
            mode = stat.S_IMODE(os.lstat(name, dir_fd=folder).st_mode)
            _chmod(name, folder, mode | stat.S_IRWXU)
            self.modes.setdefault(path, mode)
            descriptor = os.open(name, FOLDER_FLAGS, dir_fd=folder)
        # Only the root and the folder in hand stay open, so that depth cannot use up the descriptors.
        if len(self._open) > 1:
            os.close(self._open.pop()[1])
        self._open.append((path, descriptor))
        self._grant(path, descriptor, stat.S_IXUSR)

    def _leave(self, wanted: str) -> None:
        while self._open and not (wanted + "/").startswith(self._open[-1][0] + "/"):
            os.close(self._open.pop()[1])

    def _grant(self, path: str, descriptor: int, bits: int) -> None:
        found = os.fstat(descriptor)
        if found.st_mode & bits != bits and found.st_uid == os.geteuid():
            os.fchmod(descriptor, stat.S_IMODE(found.st_mode) | bits)
            self.modes.setdefault(path, stat.S_IMODE(found.st_mode))

    def _change_mode(self, path: str, mode: int) -> None:
        os.fchmod(self.folder(path), mode)


def _chmod(name: str, folder: int | None, mode: int) -> None:
    """Never through a link."""
    if sys.platform != "linux":
        return os.chmod(name, mode, dir_fd=folder, follow_symlinks=False)
    descriptor = os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=folder)
    try:
        os.chmod(f"/proc/self/fd/{descriptor}", mode)
    finally:
        os.close(descriptor)
