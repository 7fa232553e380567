"""A run's changes as a patch in git's format."""

import difflib
import os
import stat
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hive_sandbox.text import printable
from hive_sandbox.workspace.comparison import Comparison
from hive_sandbox.workspace.history import History, Run, require_snapshot
from hive_sandbox.workspace.paths import shown, within_any
from hive_sandbox.workspace.secrets import is_secret
from hive_sandbox.workspace.snapshot import Change, Entry, Snapshot

MAX_TEXT_BYTES = 2 * 1024**2
MAX_COMPARED_LINES = 20_000


class FilePatch(NamedTuple):
    path: str
    header: list[str]
    body: list[str]
    remark: str
    """Why there is no body, if there could have been one."""


def patches(
    history: History, run: Run, only: Sequence[str], hide: Sequence[str], reveal: Sequence[str]
) -> list[FilePatch]:
    require_snapshot(run)
    workspace = str(history.project)
    with history.lock(), history.store() as store:
        before, after = Snapshot.load(store, run.before), Snapshot.load(store, run.after)
        found = []
        for change in Comparison(workspace, before, after, run.foreign).files():
            path = shown(change.path, workspace) or "./"
            if not only or within_any(change.path, only):
                # What the report asks the user to review, such as a new `.envrc`, has to be readable.
                looks_secret = is_secret(path, hide, reveal) and path not in run.report.runs_on_host
                is_hidden = looks_secret or bool(within_any(change.path, run.hidden))
                found.append(_patch(path, change, after, is_hidden=is_hidden))
        return found


def _patch(path: str, change: Change, snapshot: Snapshot, *, is_hidden: bool) -> FilePatch:
    old, new = (
        entry if entry and (not entry.is_folder or path.endswith("/")) else None for entry in (change.old, change.new)
    )
    header = [f"diff --git {_quoted('a/' + path)} {_quoted('b/' + path)}"]
    if old and new:
        header += [f"old mode {old.mode:06o}", f"new mode {new.mode:06o}"] * (old.mode != new.mode)
    elif only_side := old or new:
        header.append(f"{'deleted' if old else 'new'} file mode {only_side.mode:06o}")
    sides = [entry for entry in (old, new) if entry]
    if any(entry.is_folder for entry in sides):
        return FilePatch(path, header, [], "folder")
    if is_hidden:
        return FilePatch(path, header, [], "secret, not shown")
    if any(entry.content is None or entry.size > MAX_TEXT_BYTES for entry in sides):
        return FilePatch(path, header, [], "too large to show")
    old_data, new_data = _content(old, snapshot), _content(new, snapshot)
    if b"\0" in old_data or b"\0" in new_data:
        return FilePatch(path, header, [], "binary")
    if body := list(_hunks(_lines(old_data), _lines(new_data))):
        ending = "\t" * (" " in path)
        header.append(f"--- {_quoted('a/' + path)}{ending}" if old else "--- /dev/null")
        header.append(f"+++ {_quoted('b/' + path)}{ending}" if new else "+++ /dev/null")
    return FilePatch(path, header, body, "")


def _content(entry: Entry | None, snapshot: Snapshot) -> bytes:
    return os.fsencode(entry.content or "") if entry and stat.S_ISLNK(entry.mode) else snapshot.read(entry)


def _lines(data: bytes) -> list[str]:
    *whole, last = os.fsdecode(data).split("\n")
    return [line + "\n" for line in whole] + [last] * bool(last)


def _hunks(old: list[str], new: list[str]) -> Iterator[str]:
    lines = (
        list(difflib.unified_diff(old, new))[2:] if min(len(old), len(new)) <= MAX_COMPARED_LINES else _whole(old, new)
    )
    for line in lines:
        yield line.removesuffix("\n")
        if not line.endswith("\n"):
            yield "\\ No newline at end of file"


def _whole(old: list[str], new: list[str]) -> list[str]:
    """Finding the smallest difference can take quadratic time."""
    return [f"@@ -1,{len(old)} +1,{len(new)} @@\n", *(f"-{line}" for line in old), *(f"+{line}" for line in new)]


def _quoted(path: str) -> str:
    if printable(path) == path and '"' not in path and "\\" not in path:
        return path
    return '"' + "".join(chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\{b:03o}" for b in os.fsencode(path)) + '"'
