"""Keeps the store within its age and size."""

import time
from contextlib import suppress
from pathlib import Path

from hive_sandbox.host.files import locked, remove_tree
from hive_sandbox.workspace import unfinished
from hive_sandbox.workspace.history import History
from hive_sandbox.workspace.snapshot import Snapshot
from hive_sandbox.workspace.store import Store, digests_in

DAY = 86400
SLACK = 0.85
"""Trimming goes somewhat below the limits, so that it is not due again at the very next run."""


def trim(history: History, store: Store, max_days: int, max_bytes: int) -> None:
    """Drop the oldest runs. The newest snapshot, and those of open runs, always stay."""
    assert store.path
    now, size = time.time(), store.path.stat().st_size
    is_old = any(path.stat().st_mtime < now - max_days * DAY for path in history.records())
    if not is_old and size <= max(max_bytes, (store.note("trimmed") or 0) * 1.05):
        return
    sizes, needed, listings = store.sizes(), set[str](), set[str]()

    def more_for(*references: str) -> set[str]:
        found = set[str]()
        for reference in filter(None, references):
            found.update(digests_in(reference), Snapshot.load(store, reference).digests(listings))
        return found - needed

    needed |= more_for(store.note("latest"), *(run.before for run in history.open_runs()))
    used = sum(sizes.get(name, 0) for name in needed)
    # A project that fills the store by itself still gets some history.
    room = max(max_bytes * SLACK, used * 1.1)
    runs = history.runs()
    last_change = next((run for run in runs if run.report.has_changes), None)
    for run in runs:
        more = more_for(run.before, run.after)
        used += sum(sizes.get(name, 0) for name in more)
        is_recent = history.record(run.id).stat().st_mtime >= now - max_days * DAY * SLACK
        if is_recent and (used <= room or (last_change and run.ended >= last_change.ended)):
            needed |= more
        else:
            history.record(run.id).unlink()
    store.drop(sizes.keys() - needed)
    store.commit()
    store.set_note("trimmed", store.path.stat().st_size)
    store.commit()
    for folder in history.quarantine("").glob("*"):
        if folder.stat().st_mtime < now - max_days * DAY:
            remove_tree(folder)


def drop_idle_projects(history: History, max_days: int) -> None:
    """A project that sees no more runs would never be trimmed."""
    folders, oldest = history.folders, time.time() - max_days * DAY
    for state in history.state.parent.iterdir():
        with suppress(OSError):
            latest = state / "history/runs" if (state / "history/runs").exists() else state / "history"
            if state != history.state and latest.stat().st_mtime < oldest:
                with locked(state / "history.lock"):
                    busy = (folders.project_state(Path(run.roots[0])) for run in unfinished.open_runs(folders))
                    if state not in busy:
                        remove_tree(state / "history")
