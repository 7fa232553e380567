"""Notes how a workspace stands before a run, and sees to its closing check afterwards."""

import os
import signal
import stat
import threading
import time
from contextlib import ExitStack, nullcontext, suppress
from pathlib import Path

from hive_sandbox.errors import HiveError
from hive_sandbox.host.files import explain, locked
from hive_sandbox.plan.request import Request
from hive_sandbox.settings.folders import Folders
from hive_sandbox.settings.model import Settings
from hive_sandbox.text import Notify, size
from hive_sandbox.workspace import placeholders, retention
from hive_sandbox.workspace.capture import MAX_FILE_BYTES, Capture
from hive_sandbox.workspace.closing import Closing
from hive_sandbox.workspace.commits import is_needed_for_report
from hive_sandbox.workspace.depths import Depths
from hive_sandbox.workspace.git_folders import Roots
from hive_sandbox.workspace.history import History
from hive_sandbox.workspace.host_git import HostGit
from hive_sandbox.workspace.layout import Layout
from hive_sandbox.workspace.paths import inode, parent
from hive_sandbox.workspace.planted import record_controls
from hive_sandbox.workspace.report import Report
from hive_sandbox.workspace.snapshot import Snapshot
from hive_sandbox.workspace.store import Store
from hive_sandbox.workspace.tree import Tree
from hive_sandbox.workspace.unfinished import HEARTBEAT_SECONDS, LAUNCHER_LOCK, Unfinished, claimed_placeholders

MAX_PINNED_FILES = 64


class Watch:
    def __init__(self, run: Unfinished, folders: Folders, git: HostGit, settings: Settings, notify: Notify) -> None:
        self.run, self.git, self.settings, self.notify = run, git, settings, notify
        self.history = History(folders, Path(run.roots[0]))
        self.depths = Depths(self.history.folder / "depths.json")
        self._before: Snapshot | None = None
        self._layout: Layout | None = None
        self._pinned: list[str] = []
        self._cleanup = ExitStack()

    def begin(self, request: Request, layout: Layout, covered: list[str]) -> None:
        """`covered` are the paths that mounts keep the sandbox from writing."""
        run, folders = self.run, self.history.folders
        self._cleanup.enter_context(locked(Path(run.folder, LAUNCHER_LOCK)))
        sealed = [path for path in covered if os.path.isdir(path)]
        self._pin([path for path in covered if path not in sealed])
        waiting = "waiting for another hive to finish with this project's history"
        try:
            with self.history.lock(lambda: self.notify(waiting)), Tree(run.roots) as tree:
                deep, stamps = self.depths.search((path for path in layout.left_out if path not in sealed), None)
                self.run = run._replace(
                    command=_describe(request),
                    started=time.time(),
                    max_bytes=self.settings.history_size,
                    controls=record_controls(Roots(*run.roots), [layout, deep], self.git, tree),
                    inodes={place: inode(place) for path in covered for place in (path, parent(path))},
                    sealed=sealed,
                )
                self._take_snapshot(tree, layout, stamps)
                self.run.save(folders, durable=True)
                self.depths.save()
        except (HiveError, OSError) as error:
            if not self.settings.snapshot:
                raise
            cause = explain(error) if isinstance(error, OSError) else error
            hint = f"{cause.hint} Or run without undo: --no-snapshot."
            raise HiveError(f"cannot take the snapshot: {cause.message}", hint) from None
        if self.settings.snapshot:
            retention.drop_idle_projects(self.history, self.settings.history_days)
        stop = threading.Event()
        self._cleanup.callback(stop.set)
        threading.Thread(target=_beat, args=(folders.unfinished / run.id, stop), daemon=True).start()

    def finish(self, status: int) -> Report:
        closing = Closing(self.run, self.history, self.git, self.depths, self.notify)
        with self.history.lock():
            report = closing.run(status, time.time(), self._before, self._pinned, self._layout)
            self.run.remove(self.history.folders)
            if self.run.before and report.has_changes:
                with suppress(HiveError, OSError), self.history.store() as store:
                    retention.trim(self.history, store, self.settings.history_days, self.settings.history_size)
        return report

    def close(self) -> None:
        self._cleanup.close()

    def _take_snapshot(self, tree: Tree, layout: Layout, stamps: dict[str, str]) -> None:
        is_stored = self.settings.snapshot
        ignored = placeholders.unused(claimed_placeholders(self.history.folders))
        with self.history.store() if is_stored else nullcontext(Store(None)) as store:
            only = None if is_stored else is_needed_for_report
            capture = Capture(store, tree, self.settings.history_size, self.notify, only)
            before = capture.take(layout, Snapshot.load(store, store.note("latest")), ignored=ignored, stamps=stamps)
            self._before, self._layout = before, layout
            if not is_stored:
                self._cleanup.callback(store.close)
                return
            self.run = self.run._replace(before=before.save())
            retention.trim(self.history, store, self.settings.history_days, self.settings.history_size)
        if before.size_limit < MAX_FILE_BYTES:
            self.notify(f"undo leaves out files over {size(before.size_limit)}, to fit history.maxSize")

    def _pin(self, files: list[str]) -> None:
        """While a file is open no other can get its inode, so the same inode at the end proves that its mount held."""
        for path in files[:MAX_PINNED_FILES]:
            with suppress(OSError):
                descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
                self._cleanup.callback(os.close, descriptor)
                found = os.fstat(descriptor)
                # A second name would be a way around the mount.
                self._pinned += [path] * (stat.S_ISREG(found.st_mode) and found.st_nlink == 1)


def _beat(record: Path, stop: threading.Event) -> None:
    # Signals belong to the main thread, which they must be able to wake.
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    while not stop.wait(HEARTBEAT_SECONDS):
        with suppress(OSError):
            os.utime(record)


def _describe(request: Request) -> str:
    text = request.command or request.prompt or ""
    for secret in sorted((value for value in request.env.values() if len(value) >= 8), key=len, reverse=True):
        text = text.replace(secret, "***")
    return text[:200]
