"""What the network part keeps on disk: lasting rules, each live run's record, and traffic logs."""

import os
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from hive_sandbox.errors import HiveError
from hive_sandbox.host.files import is_locked, locked, read_record, write_record
from hive_sandbox.settings.folders import Folders

VERSION = 1
ALLOW, DENY, ANSWERED = "allow", "deny", "answered"
"""`answered` is an allow from `hive net watch`. The agent chose that name, so it never opens the fence."""
REFUSALS = ("blocked", "denied", "private", "wrong-name")
KEPT_LOGS = 100
CONTROL_SOCKET = "network.sock"

Table = dict[str, str]
"""A verdict for each target."""


class RunRecord(NamedTuple):
    project: str
    mode: str
    configured: list[str]
    """The targets that its settings allow."""
    trusted: list[str]
    """The user's own proxy and API endpoint, which may be at any address."""
    temporary: Table
    pid: int | None = None
    openings: Mapping[str, list[str]] | None = None
    """The fence's changeable rules as they stand, by IP version."""


def rules_file(folders: Folders, project: Path | None) -> Path:
    """For one project, or for all."""
    return (folders.project_state(project) if project else folders.home) / "network-rules.json"


def read_rules(path: Path) -> Table:
    if not (record := read_record(path, VERSION)):
        return {}

    from hive_sandbox.settings.targets import parse_target

    with suppress(KeyError, AttributeError, ValueError):
        table = {str(parse_target(target)): verdict for target, verdict in record["rules"].items()}
        if all(verdict in (ALLOW, DENY, ANSWERED) for verdict in table.values()):
            return table
    raise HiveError(f"{path} is damaged", "Restore it from a backup, or move it away.")


def changed(table: Table, targets: list[str], verdict: str | None) -> Table:
    """None forgets the targets."""
    kept = {target: old for target, old in table.items() if target not in targets}
    return kept | (dict.fromkeys(targets, verdict) if verdict else {})


def remember(path: Path, targets: list[str], verdict: str | None) -> None:
    with locked(path.with_suffix(".lock")):
        write_record(path, VERSION, {"rules": changed(read_rules(path), targets, verdict)}, durable=True)


def lasting_rules(folders: Folders, project: Path) -> Table:
    return read_rules(rules_file(folders, None)) | read_rules(rules_file(folders, project))


def effective_rules(folders: Folders, record: RunRecord) -> Table:
    """For one and the same target, the narrower scope has the last word."""
    configured = dict.fromkeys(record.configured, ALLOW)
    lasting = lasting_rules(folders, Path(record.project))
    weaker = [target for target in configured if lasting.get(target) == ANSWERED]
    return configured | changed(lasting, weaker, None) | record.temporary


def changing(folders: Folders) -> AbstractContextManager[None]:
    """Held by whoever changes the rules of running sandboxes."""
    return locked(folders.runtime / "locks" / "network-rules")


def watch_lock(folders: Folders) -> Path:
    return folders.runtime / "locks" / "network-watch"


def record_file(run_folder: Path) -> Path:
    return run_folder / "network.json"


def write_run(run_folder: Path, record: RunRecord) -> None:
    write_record(record_file(run_folder), VERSION, record._asdict())


def read_run(run_folder: Path) -> RunRecord | None:
    fields = read_record(record_file(run_folder), VERSION) if is_locked(run_folder) else None
    return RunRecord(*(fields[name] for name in RunRecord._fields)) if fields else None


def live_runs(folders: Folders) -> Iterator[tuple[Path, RunRecord]]:
    for run_folder in sorted(folders.runs.glob("*")):
        if record := read_run(run_folder):
            yield run_folder, record


def log_folder(folders: Folders, project: Path) -> Path:
    return folders.project_state(project) / "network-log"


def read_logs(folder: Path) -> list[dict[str, Any]]:
    """Oldest first."""
    return [log for path in sorted(folder.glob("[0-9]*.json")) if (log := read_record(path, VERSION))]


def drop_old_logs(folder: Path) -> None:
    for name in sorted(name for name in os.listdir(folder) if name[0].isdigit())[:-KEPT_LOGS]:
        (folder / name).unlink(missing_ok=True)


def blocked_hosts(log_file: Path) -> tuple[str, ...]:
    """Those that the gateway refused, and that were not let through later."""
    rows = (read_record(log_file, VERSION) or {}).get("hosts", ())
    passed = {(row["host"], row["port"]): row["last"] for row in rows if row["verdict"] == "allowed"}
    refused = (row for row in rows if row["verdict"] in REFUSALS)
    return tuple(dict.fromkeys(r["host"] for r in refused if r["last"] >= passed.get((r["host"], r["port"]), 0)))
