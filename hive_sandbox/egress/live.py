"""Changes the rules of running sandboxes. Only the host can: the way in is the run's private folder."""

import json
import os
import socket
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from hive_sandbox.egress import fence, store
from hive_sandbox.egress.openings import Openings
from hive_sandbox.engine.podman import Podman
from hive_sandbox.errors import HiveError
from hive_sandbox.plan import names
from hive_sandbox.settings.folders import Folders

ANSWER_SECONDS = 10


class Change(NamedTuple):
    targets: list[str]
    verdict: str | None
    """None forgets the targets."""
    lasting: bool = True


class Refreshed(NamedTuple):
    mode: str
    rules: store.Table
    notices: list[str]


def change_rules(
    podman: Podman, folders: Folders, change: Change, *, project: Path | None = None, run_id: str = ""
) -> list[Refreshed]:
    """Apply a change to one run, or else to a project's, or else to all. Returns a result for each that runs."""
    if change.lasting:
        store.remember(store.rules_file(folders, project), change.targets, change.verdict)
    results, failure = [], None
    for run_folder, record in store.live_runs(folders):
        if run_folder.name == run_id if run_id else project in (None, Path(record.project)):
            try:
                results.append(refresh(podman, folders, run_folder, change))
            except HiveError as error:
                failure = HiveError(f"sandbox {run_folder.name} keeps its old rules: {error.message}", error.hint, 1)
    if failure:
        raise failure
    return [result for result in results if result]


def refresh(podman: Podman, folders: Folders, run_folder: Path, change: Change | None = None) -> Refreshed | None:
    """Bring a run up to date with the stored rules. None means that it has ended."""
    with store.changing(folders):
        if not (record := store.read_run(run_folder)):
            return None
        if change:
            verdict = None if change.lasting else change.verdict
            record = record._replace(temporary=store.changed(record.temporary, change.targets, verdict))
        rules, notices = store.effective_rules(folders, record), []
        try:
            if record.mode == "allowlist":
                order(run_folder, {"rules": rules})
            else:
                openings = Openings(podman, rules, record.trusted)
                opened = openings.rules()
                commands = fence.difference(record.openings or {}, opened)
                if any(commands.values()):
                    fence.apply(podman, names.container(run_folder.name), record.pid, commands)
                record, notices = record._replace(openings=opened), openings.notices
        except HiveError:
            if store.read_run(run_folder):
                raise
        if not store.read_run(run_folder):
            return None
        store.write_run(run_folder, record)
        return Refreshed(record.mode, rules, notices)


def order(run_folder: Path, message: Mapping[str, object]) -> None:
    """Returns once the run's gateway has carried it out."""
    with suppress(OSError), connect(run_folder, message) as line:
        if line.recv(1):
            return
    raise HiveError("its gateway does not answer", "Stop it with `hive stop`, and start it again.", 1)


def connect(run_folder: Path, message: Mapping[str, object]) -> socket.socket:
    folder = os.open(run_folder, os.O_RDONLY)
    line = socket.socket(socket.AF_UNIX)
    try:
        line.settimeout(ANSWER_SECONDS)
        # A socket's path may be only about 100 bytes long.
        line.connect(f"{f'/proc/self/fd/{folder}' if sys.platform == 'linux' else run_folder}/{store.CONTROL_SOCKET}")
        line.sendall(json.dumps(message).encode() + b"\n")
    except OSError:
        line.close()
        raise
    finally:
        os.close(folder)
    return line
