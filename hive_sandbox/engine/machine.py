"""The virtual machine in which Podman runs on macOS."""

import json
from collections.abc import Iterable
from pathlib import Path

from hive_sandbox.engine.podman import Podman
from hive_sandbox.errors import HiveError
from hive_sandbox.host.files import locked
from hive_sandbox.settings.folders import Folders
from hive_sandbox.text import Notify


def start_machine(podman: Podman, folders: Folders, notify: Notify) -> None:
    with locked(folders.runtime / "locks" / "machine"):
        machines = json.loads(podman.attempt("machine", "list", "--format", "json").text or "[]")
        if not machines:
            hint = "Create one with `podman machine init --memory 4096`; hive starts it when needed."
            raise HiveError("Podman needs a virtual machine on macOS, and there is none", hint)
        if any(machine["Running"] for machine in machines):
            return
        name = max(machines, key=lambda machine: bool(machine.get("Default")))["Name"].rstrip("*")
        notify(f"starting the Podman machine {name}")
        started = podman.attempt("machine", "start", name)
        if not started.ok:
            raise HiveError(
                f"cannot start the Podman machine: {started.complaint}", f"Try `podman machine start {name}`."
            )


def unshared_folder(complaint: str, sources: Iterable[Path]) -> HiveError | None:
    """A mount source that exists here and not in the machine lies outside its shares."""
    for source in sources:
        if f"{source}: no such file" in complaint and source.exists():
            hint = (
                "Move it under your home folder, or recreate the machine with `podman machine init --volume DIR:DIR`."
            )
            return HiveError(f"{source} is outside the folders that the Podman machine shares", hint)
    return None
