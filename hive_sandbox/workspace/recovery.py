"""Finishes the runs whose launcher died."""

import os
import time
from contextlib import suppress
from pathlib import Path

from hive_sandbox.errors import HiveError
from hive_sandbox.settings.folders import Folders
from hive_sandbox.text import Notify, silent
from hive_sandbox.workspace import unfinished
from hive_sandbox.workspace.closing import Closing, abandon
from hive_sandbox.workspace.depths import Depths
from hive_sandbox.workspace.history import History
from hive_sandbox.workspace.host_git import HostGit
from hive_sandbox.workspace.snapshot import Snapshot

LINGER_SECONDS = 1.5
"""How long after its last heartbeat was due a sandbox may still have been writing."""


def recover(folders: Folders, notify: Notify | None) -> None:
    """With no `notify`, what there is to tell waits for the next call that has one."""
    for run_id in unfinished.run_ids(folders):
        try:
            if (run := unfinished.load(folders, run_id)) and not run.is_alive:
                history = History(folders, Path(run.roots[0]))
                with history.lock():
                    _finish(history, run_id, notify)
        except (HiveError, OSError) as error:
            # One project's trouble must not stop the commands of every other.
            (notify or silent)(f"cannot finish the interrupted run {run_id}: {error}")


def _finish(history: History, run_id: str, notify: Notify | None) -> None:
    folders = history.folders
    # Another process may have done it while this one waited for the lock.
    if not (run := unfinished.load(folders, run_id)):
        return None
    lines = run.untold
    if not lines:
        if not run.started:
            return abandon(folders, run_id)
        lines = _close(history, run, notify or silent)
    if lines and not notify:
        return unfinished.Unfinished(run.id, run.roots, untold=lines).save(folders)
    for line in lines:
        (notify or silent)(line)
    return run.remove(folders)


def _close(history: History, run: unfinished.Unfinished, notify: Notify) -> list[str]:
    if not os.path.isdir(history.project):
        return [f"run {run.id} was interrupted and {history.project} is gone, so nothing there was checked"]
    last_alive = (history.folders.unfinished / run.id).stat().st_mtime
    ended = min(time.time(), last_alive + unfinished.HEARTBEAT_SECONDS + LINGER_SECONDS)
    before = None
    # Without the snapshot there is no report, but what was planted must still go.
    with suppress(HiveError):
        if run.before:
            with history.store() as store:
                before = Snapshot.load(store, run.before)
    git, depths = HostGit(os.environ, run.roots[0]), Depths(history.folder / "depths.json")
    lines = Closing(run, history, git, depths, notify).run(None, ended, before).lines()
    if run.undoes:
        return [f"an undo in {history.project} was interrupted; `hive undo {run.undoes}` there finishes it"]
    return lines and [f"run {run.id} in {history.project} was interrupted", *lines]
