"""A project's finished runs."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import NamedTuple

from hive_sandbox.errors import HiveError
from hive_sandbox.host.files import is_locked, locked, private_folder, read_record, write_record
from hive_sandbox.settings.folders import Folders
from hive_sandbox.workspace import unfinished
from hive_sandbox.workspace.report import Report
from hive_sandbox.workspace.store import Store, open_store

VERSION = 1


class Run(NamedTuple):
    id: str
    roots: Sequence[str]
    agent: str
    command: str
    started: float
    ended: float
    status: int | None
    """None if hive was killed."""
    undoes: str
    """For an undo, the run that it took back."""
    before: str
    after: str
    hidden: Sequence[str]
    foreign: Sequence[str]
    """Paths where any change came from the host."""
    doubtful: Sequence[str]
    """Paths whose change may have come from the host."""
    report: Report

    def overlaps(self, other: "Run") -> bool:
        return self.id != other.id and self.started < other.ended and other.started < self.ended


class History:
    def __init__(self, folders: Folders, project: Path) -> None:
        self.folders, self.project = folders, project
        self.state = folders.project_state(project)
        self.folder = self.state / "history"

    def lock(self, waiting: Callable[[], None] | None = None) -> AbstractContextManager[None]:
        return locked(self.state / "history.lock", waiting)

    @contextmanager
    def store(self) -> Iterator[Store]:
        """Only with the lock held."""
        with open_store(private_folder(self.folder) / "store.sqlite") as store:
            yield store

    def quarantine(self, run_id: str) -> Path:
        return self.folder / "quarantine" / run_id

    def record(self, run_id: str) -> Path:
        return self.folder / "runs" / f"{run_id}.json"

    def records(self) -> list[Path]:
        return list((self.folder / "runs").glob("[!.]*.json"))

    def save(self, run: Run) -> None:
        fields = run._asdict() | {"report": run.report._asdict()}
        write_record(self.record(run.id), VERSION, fields, durable=run.report.has_changes)

    def runs(self) -> list[Run]:
        """Newest first."""
        found = []
        for path in self.records():
            # The record of a run with no changes is not worth a sync, so a power cut can leave it empty.
            if os.path.getsize(path) and (fields := read_record(path, VERSION)):
                try:
                    found.append(
                        Run._make(fields[key] for key in Run._fields)._replace(report=Report(**fields["report"]))
                    )
                except (KeyError, TypeError):
                    raise HiveError(f"{path} is damaged", "Move it away.") from None
        return sorted(found, key=lambda run: run.ended, reverse=True)

    def open_runs(self) -> list[unfinished.Unfinished]:
        return [run for run in unfinished.open_runs(self.folders) if run.roots[0] == str(self.project)]

    def has_launcher(self, run: unfinished.Unfinished) -> bool:
        return bool(run.folder) and is_locked(Path(run.folder, unfinished.LAUNCHER_LOCK))

    def find(self, wanted: str | None) -> Run:
        """By the start of its id. By default, the last run that changed something and was not an undo."""
        runs = self.runs()
        if wanted is None:
            found = [run for run in runs if not run.undoes and (run.report.has_changes or run.report.quarantined)][:1]
            problem = "no run has changed this folder" if runs else "no run is recorded for this folder"
        else:
            found = [run for run in runs if wanted and run.id.startswith(wanted)]
            problem = f"{'several runs have ids' if found else 'no run here has an id'} starting with {wanted}"
        if len(found) != 1:
            raise HiveError(problem, "`hive history` lists the runs of the folder that you are in.", 1)
        return found[0]


def require_snapshot(run: Run) -> None:
    if not (run.before and run.after):
        raise HiveError(
            f"run {run.id} has no snapshot", "It ran with --no-snapshot. `hive history --json` lists its changes.", 1
        )
