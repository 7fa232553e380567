"""Follows the gateways of all running sandboxes, for `hive net watch`."""

import fcntl
import json
import os
import select
import socket
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from hive_sandbox.egress import live, store
from hive_sandbox.engine.podman import Podman
from hive_sandbox.host.files import private_folder
from hive_sandbox.settings.folders import Folders
from hive_sandbox.settings.targets import Target

SCAN_SECONDS = 0.2


class Run(NamedTuple):
    folder: Path
    project: Path


class Event(NamedTuple):
    run: Run
    kind: str
    """A verdict, `closed`, `asking`, `settled`, or for the run itself `joined` or `ended`."""
    target: Target = Target("")
    sent: int = 0
    received: int = 0


class Watch:
    """While an `answering` one is open, gateways hold unknown hosts."""

    def __init__(self, podman: Podman, folders: Folders, *, answering: bool) -> None:
        self._podman, self._folders, self._answering = podman, folders, answering
        self._lines: dict[socket.socket, tuple[Run, bytearray]] = {}
        # The lock tells a sandbox that starts now to expect this watcher.
        private_folder(store.watch_lock(folders).parent)
        self._lock = os.open(store.watch_lock(folders), os.O_RDWR | os.O_CREAT, 0o600)

    def close(self) -> None:
        os.close(self._lock)
        for line in self._lines:
            line.close()

    def wait(self, keyboard: int | None) -> tuple[list[Event], bool]:
        """What has happened, and whether `keyboard` has input. Returns within a moment."""
        events = list(self._join_new_runs())
        sources: list[socket.socket | int] = [*self._lines, *([] if keyboard is None else [keyboard])]
        ready = select.select(sources, [], [], 0 if events else SCAN_SECONDS)[0]
        events += [event for line in ready if isinstance(line, socket.socket) for event in self._read(line)]
        return events, keyboard in ready

    def answer(self, question: Event, choice: str) -> None:
        """`choice` is `once`, `run`, `always` or `deny`."""
        run, rule = question.run, [str(question.target.as_rule())]
        if choice == "once":
            if store.read_run(run.folder):
                live.order(run.folder, {"once": question.target})
        elif choice == "always":
            live.change_rules(self._podman, self._folders, live.Change(rule, store.ANSWERED), project=run.project)
        else:
            change = live.Change(rule, store.DENY if choice == "deny" else store.ANSWERED, lasting=False)
            live.change_rules(self._podman, self._folders, change, run_id=run.folder.name)

    def _join_new_runs(self) -> Iterator[Event]:
        if self._answering:
            with suppress(BlockingIOError):
                fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        known = {run.folder for run, _ in self._lines.values()}
        for folder, record in store.live_runs(self._folders):
            if record.mode == "allowlist" and folder not in known:
                with suppress(OSError):
                    line = live.connect(folder, {"watch": "answering" if self._answering else "only"})
                    self._lines[line] = Run(folder, Path(record.project)), bytearray()
                    yield Event(self._lines[line][0], "joined")

    def _read(self, line: socket.socket) -> Iterator[Event]:
        run, unread = self._lines[line]
        data = b""
        with suppress(ConnectionError):
            data = line.recv(1 << 16)
        *whole, unread[:] = (unread + data).split(b"\n")
        for fields in map(json.loads, whole):
            yield Event(run, fields.pop("event"), Target(*fields.pop("target")), **fields)
        if not data:
            del self._lines[line]
            line.close()
            yield Event(run, "ended")
