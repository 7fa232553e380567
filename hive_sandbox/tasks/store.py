"""A project's tasks on disk. Only the process that holds a task's lock changes its record."""

import fcntl
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hive_sandbox.errors import HiveError
from hive_sandbox.host.files import is_locked, read_record, write_record
from hive_sandbox.settings.folders import Folders
from hive_sandbox.tasks.model import Task
from hive_sandbox.text import Notify, silent, suggestion

RECORD_VERSION = 1
POLL_SECONDS = 0.05
LOCK_PATIENCE_SECONDS = 1


def is_name(text: str) -> bool:
    """Whether it is safe as a folder's name and in a branch's."""
    return bool(re.fullmatch(r"[A-Za-z0-9][\w.-]{0,79}", text, re.ASCII)) and not re.search(r"\.\.|\.(lock)?$", text)


class TaskFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.record = path / "task.json"
        self.log = path / "log"
        self.stop_request = path / "stop"
        self.clone = path / "clone"
        self.sessions = path / "sessions"
        """These two are mounted into sandboxes, so their content is untrusted."""
        self.index = path / "index"
        self.tips = path / "tips"
        """The clone's index and the commits of its refs, from before any sandbox had it."""

    def read(self) -> Task | None:
        """The record as it is stored, which may claim that a dead task runs."""
        record = read_record(self.record, RECORD_VERSION)
        try:
            return Task.from_record(record) if record else None
        except (KeyError, TypeError):
            raise HiveError(f"{self.record} is damaged", "Restore it from a backup, or move it away.") from None

    def save(self, task: Task) -> Task:
        write_record(self.record, RECORD_VERSION, task.to_record(), durable=True)
        return task

    def look(self) -> Task | None:
        """The task, with its true state."""
        task = self.read()
        # The queue takes the task's lock before it lets go of its own, so they are tested in that order.
        while task and task.is_active and not _is_in_queue(task) and not is_locked(self.path):
            before, task = task, self.read()
            if task == before:
                return self._cut_off(before)
        return task

    def try_lock(self) -> int | None:
        """A descriptor that holds the task's lock, or None if it is taken."""
        descriptor = os.open(self.path, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(descriptor)
            return None
        return descriptor

    @contextmanager
    def hold(self, *, even_queued: bool = False) -> Iterator[Task]:
        """Have a task that is not running to oneself."""
        name, deadline = self.path.name, time.monotonic() + LOCK_PATIENCE_SECONDS
        hint = f"Wait for it with `hive task wait {name}`, or end it with `hive task stop {name}`."
        while (lock := self.try_lock()) is None:
            if time.monotonic() > deadline:
                raise Busy(f"task {name} is running", hint, 1)
            time.sleep(POLL_SECONDS)
        try:
            task = self.read()
            if not task:
                raise HiveError(f"task {name} has been removed", "`hive task list` shows the others.", 1)
            if task.is_active and not _is_in_queue(task):
                task = self._cut_off(task)
                with suppress(OSError):  # A full disk must not keep `rm` from freeing it.
                    self.save(task)
            if task.is_active and not even_queued:
                raise Busy(f"task {name} is queued", hint, 1)
            yield task
        finally:
            os.close(lock)

    def _cut_off(self, task: Task) -> Task:
        seconds = task.earlier_seconds
        if task.state == "running":
            with suppress(FileNotFoundError):
                seconds += max(self.log.stat().st_mtime - task.started, 0)
        reason = "its supervisor was killed, or the machine went down"
        return task._replace(state="interrupted", reason=reason, earlier_seconds=seconds)


class Busy(HiveError):
    """The task is queued or running."""


class TaskStore:
    def __init__(self, path: Path) -> None:
        self.path = path

    @classmethod
    def of(cls, project: Path, folders: Folders) -> "TaskStore":
        return cls(folders.project_state(project) / "tasks")

    @classmethod
    def of_all_projects(cls, folders: Folders) -> "list[TaskStore]":
        return [cls(path) for path in folders.project_state(Path("/")).parent.glob("*/tasks")]

    def folder(self, name: str) -> TaskFolder:
        return TaskFolder(self.path / name)

    def names(self) -> list[str]:
        return [name for name in os.listdir(self.path) if name[0] != "."] if self.path.is_dir() else []

    def get(self, name: str) -> Task:
        task = self.folder(name).look() if is_name(name) else None
        if not task:
            known = self.names()
            hint = suggestion(name, known) if known else ""
            is_short = 0 < len(hint) < 200
            raise HiveError(f"there is no task {name[:80]} here", hint if is_short else "See `hive task list`.", 1)
        return task

    def all(self, notify: Notify = silent) -> list[Task]:
        """Oldest first. A record that cannot be read is reported, and does not hide the others."""
        tasks = []
        for name in self.names():
            try:
                tasks.append(self.folder(name).look())
            except HiveError as error:
                notify(str(error))
        return sorted(filter(None, tasks), key=lambda task: task.created)


def _is_in_queue(task: Task) -> bool:
    return task.state == "queued" and bool(task.queue) and is_locked(Path(task.queue))
