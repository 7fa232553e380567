"""A run's private folder, and the keeper that cleans up after the run however hive ends."""

import _socket
import fcntl
import os
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from hive_sandbox.engine.podman import Podman
from hive_sandbox.host import process
from hive_sandbox.host.files import private_folder

# The shell only waits, in a tenth of Python's memory. Its input ends when hive closes it or dies.
WAIT_THEN_CLEAN = 'read -r how; exec "$@" "$how"'
ENDED, ABORTED = "ended", "aborted"


class RunFolder:
    """The folder is locked for as long as the launcher or its keeper lives."""

    def __init__(self, path: Path, podman: Podman, client_output: Sequence[int]) -> None:
        self.path = path
        private_folder(private_folder(path.parent.parent) / path.parent.name)
        path.mkdir(0o700)
        self._lock = os.open(path, os.O_RDONLY)
        fcntl.flock(self._lock, fcntl.LOCK_EX)
        keeper = process.python_argv("hive_sandbox.launcher.keeper")
        arguments = (str(path), str(self._lock), ",".join(map(str, client_output)))
        self._shelf, keepers_end = _socket.socketpair()
        self._keeper = process.start(
            ["/bin/sh", "-c", WAIT_THEN_CLEAN, "hive-keeper", *keeper, *arguments],
            env=podman.env,
            cwd="/",
            stdin=process.PIPE,
            detached=True,
            pass_fds=(self._lock, keepers_end.fileno(), *client_output),
        )
        keepers_end.close()

    def keep_mounts_of(self, pid: int) -> None:
        """Unmounting an overlay flushes its whole disk, which can take seconds. Without this, the container's first
        process would do that as it ends, and hive waits for that process. Now it happens when the keeper exits."""
        with suppress(OSError), open(f"/proc/{pid}/ns/mnt", "rb") as namespace:
            # The keeper never reads this message, so the descriptor in it stays open.
            rights = (_socket.SOL_SOCKET, _socket.SCM_RIGHTS, namespace.fileno().to_bytes(4, sys.byteorder))
            self._shelf.sendmsg([b"."], [rights])

    def release(self, *, ended: bool) -> None:
        """Hand over to the keeper. Unless the container has `ended` by itself, the keeper kills it."""
        assert self._keeper.stdin
        with suppress(OSError), self._keeper.stdin as lifeline:
            lifeline.write(f"{ENDED if ended else ABORTED}\n".encode())
        self._shelf.close()
        os.close(self._lock)
        reap(self._keeper)


def reap(child: process.Process) -> None:
    """Collect a child that is left to finish by itself, so that a long-lived caller gathers no zombies."""
    threading.Thread(target=child.wait, daemon=True).start()
