"""The queue: one small process that exists only while tasks wait, and starts a supervisor for each in turn.

A waiting task's variables hold secrets, so they stay in this process's memory and never reach the disk.
"""

import fcntl
import os
import pickle
import select
import socket
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from hive_sandbox.engine.run_folder import reap
from hive_sandbox.engine.streams import write_all
from hive_sandbox.errors import HiveError
from hive_sandbox.host import process
from hive_sandbox.host.files import is_locked, locked, private_folder
from hive_sandbox.settings.folders import Folders
from hive_sandbox.tasks.model import Task
from hive_sandbox.tasks.store import POLL_SECONDS, TaskFolder

SOCKET = "queue-1.sock"
"""The number changes with `Entry`, so that two versions of hive never talk past each other."""
PATIENCE_SECONDS = 60


class Entry(NamedTuple):
    folder: Path
    ticket: str
    limit: int
    """It starts once fewer tasks than this are running."""
    argv: Sequence[str]
    env: Mapping[str, str]
    orders: bytes
    """The supervisor's input."""


class Submission(NamedTuple):
    queue: str
    """A file that the queue's process holds locked."""
    entries: list[Entry]


@contextmanager
def submission(folders: Folders, env: Mapping[str, str]) -> Iterator[Submission]:
    """The entries that the caller adds are in the queue once the block has ended."""
    place = private_folder(private_folder(folders.runtime) / "tasks")
    # The queue needs this lock to exit, so it cannot leave in the middle.
    with locked(place / "door"), socket.socket(socket.AF_UNIX) as connection:
        try:
            connection.connect(str(place / SOCKET))
        except (FileNotFoundError, ConnectionRefusedError):
            _start_queue(place, env, connection)
        connection.settimeout(PATIENCE_SECONDS)
        with connection.makefile("rb") as answers:
            name = _answer(answers.readline)
            pending = Submission(str(place / name), [])
            yield pending
            with suppress(BrokenPipeError):
                connection.sendall(pickle.dumps(pending.entries))
            _answer(answers.readline)


def _answer(read_line: Callable[[], bytes]) -> str:
    with suppress(ConnectionError, TimeoutError):
        if line := read_line():
            return line.decode().strip()
    raise HiveError("the task queue gave no answer", "Try again.")


def _start_queue(place: Path, env: Mapping[str, str], connection: socket.socket) -> None:
    (place / SOCKET).unlink(missing_ok=True)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(place / SOCKET))
        listener.listen()
        connection.connect(str(place / SOCKET))
        argv = [*process.python_argv(__name__), str(place), str(listener.fileno())]
        reap(process.start(argv, env=env, cwd="/", detached=True, pass_fds=(listener.fileno(),)))


def main() -> None:
    place, listener = Path(sys.argv[1]), socket.socket(fileno=int(sys.argv[2]))
    waiting: list[Entry] = []
    _count_locked(place, "alive-")
    life = place / f"alive-{os.urandom(6).hex()}"
    with locked(life), open(place / "door", "ab") as door:
        while True:
            if select.select([listener], [], [], POLL_SECONDS)[0]:
                waiting += _receive(listener, life.name)
            waiting = _start_what_fits(waiting, place)
            if not waiting:
                with suppress(BlockingIOError):
                    fcntl.flock(door, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    listener.close()
                    life.unlink(missing_ok=True)
                    return


def _receive(listener: socket.socket, name: str) -> list[Entry]:
    entries: list[Entry] = []
    with (
        suppress(OSError, EOFError, pickle.UnpicklingError),
        listener.accept()[0] as connection,
        connection.makefile("rb") as message,
    ):
        connection.sendall(f"{name}\n".encode())
        # Only this user can reach the socket's folder, and the path policy keeps it out of every sandbox.
        entries = pickle.load(message)
        connection.sendall(b"queued\n")
    return entries


def _start_what_fits(waiting: list[Entry], place: Path) -> list[Entry]:
    """Returns the entries that still wait."""
    running, left = _count_locked(place, "slot-"), []
    for entry in waiting:
        if running >= entry.limit:
            left.append(entry)
            continue
        # A task that is dropped here, because it was removed or the disk is full, fails alone.
        with suppress(OSError, HiveError):
            folder = TaskFolder(entry.folder)
            if not _wanted_task(entry):
                continue
            running += 1
            if (lock := folder.try_lock()) is None:
                left.append(entry)  # Someone is looking at it this very moment.
            else:
                _start(entry, lock, place)
    return left


def _count_locked(place: Path, prefix: str) -> int:
    """Counts the files that a live process holds, and removes the others."""
    paths = list(place.glob(f"{prefix}*"))
    dead = [path for path in paths if not is_locked(path)]
    for path in dead:
        path.unlink(missing_ok=True)
    return len(paths) - len(dead)


def _wanted_task(entry: Entry) -> Task | None:
    """None if the task was stopped or removed while it waited."""
    task = TaskFolder(entry.folder).read()
    return task if task and (task.state, task.ticket) == ("queued", entry.ticket) else None


def _start(entry: Entry, lock: int, place: Path) -> None:
    """The supervisor inherits the task's lock and a slot's, and the kernel frees both however it ends."""
    with ExitStack() as stack:
        stack.callback(os.close, lock)
        if not (task := _wanted_task(entry)):
            return
        TaskFolder(entry.folder).save(task._replace(state="running", started=time.time()))
        slot = stack.enter_context(open(place / f"slot-{entry.ticket}", "ab"))
        fcntl.flock(slot, fcntl.LOCK_EX)
        child = process.start(
            [*entry.argv, entry.folder],
            env=entry.env,
            cwd="/",
            stdin=process.PIPE,
            detached=True,
            pass_fds=(lock, slot.fileno()),
        )
        reap(child)
        assert child.stdin
        with child.stdin:
            write_all(child.stdin.fileno(), entry.orders)
