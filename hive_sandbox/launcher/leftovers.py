"""Removes what runs left behind when their launcher and keeper both died, as in a power cut."""

import time
from contextlib import suppress
from pathlib import Path

from hive_sandbox.engine.podman import Podman
from hive_sandbox.host.files import is_locked, remove_tree
from hive_sandbox.host.process import MissingProgram
from hive_sandbox.plan import names
from hive_sandbox.settings.folders import Folders

UNLOCKED_SECONDS = 2
"""A new run's folder exists for a moment before it is locked."""


def remove_run(podman: Podman, folder: Path) -> None:
    with suppress(MissingProgram):
        podman.attempt("rm", "--force", "--time=0", "--ignore", "--volumes", names.container(folder.name))
        if not folder.exists() or (folder / "has-secret").exists():
            podman.attempt("secret", "rm", names.secret(folder.name))
    remove_tree(folder)


def sweep(podman: Podman, folders: Folders) -> list[str]:
    """Remove the runs whose folder nobody holds. Returns their ids."""
    dead = [folder for folder in folders.runs.glob("*") if _is_abandoned(folder)]
    for folder in dead:
        remove_run(podman, folder)
    return [folder.name for folder in dead]


def sweep_engine(podman: Podman, folders: Folders) -> list[str]:
    """Also remove containers and secrets whose run folder is gone. Returns the runs' ids."""
    from hive_sandbox.engine.containers import list_containers

    removed = sweep(podman, folders)
    secrets = podman.call("secret", "ls", "--format={{.Name}}").split()
    known = {run_id: folders.runs / run_id for name in secrets if (run_id := names.secret_run(name))}
    for container in list_containers(podman):
        known[container.run_id] = container.folder
        # With a shared engine, a running sandbox whose folder was never here is another machine's.
        if container.state == "running" and podman.remote and container.folder.parent != folders.runs:
            del known[container.run_id]
    for run_id, folder in known.items():
        if not is_locked(folder):
            remove_run(podman, folders.runs / run_id)
            removed.append(run_id)
    return removed


def _is_abandoned(folder: Path) -> bool:
    try:
        is_new = time.time() - folder.stat().st_mtime < UNLOCKED_SECONDS and not any(folder.iterdir())
    except OSError:
        return False
    return not is_new and not is_locked(folder)
