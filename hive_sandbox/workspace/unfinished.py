"""The record of a run that still needs its closing check. It has all that another process needs to do that."""

from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from hive_sandbox.errors import HiveError
from hive_sandbox.host.files import is_locked, locked, read_record, write_record
from hive_sandbox.settings.folders import Folders
from hive_sandbox.workspace import placeholders
from hive_sandbox.workspace.paths import names_in

VERSION = 1
HEARTBEAT_SECONDS = 1
"""The record is touched this often, so its time tells when a run that crashed was last alive."""
LAUNCHER_LOCK = "launcher.lock"
"""In the run's folder. Unlike the folder's own lock, the keeper does not inherit it."""


class Unfinished(NamedTuple):
    id: str
    roots: list[str]
    folder: str = ""
    """Locked while the run is alive."""
    agent: str = ""
    command: str = ""
    started: float = 0
    """0 until everything is ready for the command to start."""
    undoes: str = ""
    before: str = ""
    """The snapshot, or "" if none is stored."""
    max_bytes: int = 0
    placeholders: dict[str, str | None] = {}  # noqa: RUF012
    controls: dict[str, list[Any]] = {}  # noqa: RUF012
    """The inode and the content of everything that git obeyed at the start."""
    inodes: dict[str, int] = {}  # noqa: RUF012
    """Of each path that was mounted over, and of its folder."""
    sealed: list[str] = []  # noqa: RUF012
    """Folders that the sandbox could not write."""
    hidden: list[str] = []  # noqa: RUF012
    untold: list[str] = []  # noqa: RUF012
    """Set once the check is done, when there was nobody to tell its outcome."""

    @property
    def is_alive(self) -> bool:
        return bool(self.folder) and is_locked(Path(self.folder))

    def save(self, folders: Folders, *, durable: bool = False) -> None:
        write_record(folders.unfinished / self.id, VERSION, self._asdict(), durable=durable)

    def remove(self, folders: Folders) -> None:
        (folders.unfinished / self.id).unlink(missing_ok=True)


def load(folders: Folders, run_id: str) -> Unfinished | None:
    record = read_record(folders.unfinished / run_id, VERSION)
    try:
        return record and Unfinished(**{key: record[key] for key in Unfinished._fields if key in record})  # type: ignore[return-value]
    except TypeError:
        raise HiveError(f"{folders.unfinished / run_id} is damaged", "Move it away.") from None


def run_ids(folders: Folders) -> list[str]:
    return [name for name in names_in(str(folders.unfinished)) if not name.startswith(".")]


def open_runs(folders: Folders) -> list[Unfinished]:
    found = []
    for name in run_ids(folders):
        # `recover` names a damaged record. It must not stop the runs of other projects.
        with suppress(HiveError):
            found.append(load(folders, name))
    return [run for run in found if run and not run.untold]


def claimed_placeholders(folders: Folders, but: str = "") -> dict[str, str | None]:
    return {path: text for run in open_runs(folders) if run.id != but for path, text in run.placeholders.items()}


def placeholder_lock(folders: Folders) -> AbstractContextManager[None]:
    """Runs share placeholders, also across the worktrees of a repository. The last one out removes them."""
    return locked(folders.home / "placeholders.lock")


def claim(run: Unfinished, wanted: placeholders.Placeholders, folders: Folders) -> Unfinished:
    """Record the run and its placeholders, and only then create them."""
    with placeholder_lock(folders):
        run = run._replace(placeholders=placeholders.needed(wanted, claimed_placeholders(folders)))
        run.save(folders)
        placeholders.create(run.placeholders)
    return run
