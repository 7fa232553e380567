"""Sorts the differences between a run's two snapshots into what people want to know."""

import stat
from collections.abc import Collection, Iterator
from pathlib import Path

from hive_sandbox.workspace.autorun import runs_on_host
from hive_sandbox.workspace.commits import count_commits, moved_refs, read_refs
from hive_sandbox.workspace.host_git import HostGit
from hive_sandbox.workspace.left_out import CACHES
from hive_sandbox.workspace.paths import above, all_shown, name_of, parent, shown, within_any
from hive_sandbox.workspace.report import Report
from hive_sandbox.workspace.snapshot import Change, Snapshot, changes, is_index_refresh


class Comparison:
    def __init__(self, workspace: str, before: Snapshot, after: Snapshot, foreign: Collection[str]) -> None:
        """Changes under `foreign` were made on the host, not by the run."""
        self.workspace, self.before, self.after, self.foreign = workspace, before, after, set(foreign)
        self.git_folders = {*before.git_folders, *after.git_folders}
        self.all = changes(before, after)
        self.own = [change for change in self.all if not within_any(change.path, self.foreign)]
        self.in_git = [change for change in self.own if within_any(change.path, self.git_folders)]
        # Shaping a folder of work like a git folder must not take its files out of the report.
        plain_git = {path for path in self.git_folders if name_of(path) == ".git" or path in before.git_folders}
        self.in_work = [c for c in self.own if not within_any(c.path if c.new else parent(c.path), plain_git)]

    def files(self) -> Iterator[Change]:
        """Changes to the work, with folders only where nothing else speaks for them."""
        parents = {folder for path in {parent(c.path) for c in self.in_work} for folder in (path, *above(path))}
        for change in self.in_work:
            sides = [entry for entry in (change.old, change.new) if entry]
            if not all(entry.is_folder for entry in sides):
                yield change
            elif all(entry.content is not None for entry in sides) and (len(sides) == 2 or change.path not in parents):
                yield change._replace(path=change.path + "/")

    def refs(self) -> Iterator[tuple[str, dict[str, str], dict[str, str], list[str]]]:
        """Each git folder whose refs moved, its old and new refs, and the names of those that did."""
        touched = {within_any(change.path, self.git_folders) for change in self.in_git}
        for folder in sorted({parent(parent(f)) if name_of(parent(f)) == "worktrees" else f for f in touched}):
            old, new = read_refs(self.before, folder), read_refs(self.after, folder)
            if moved := moved_refs(old, new, folder, self.foreign):
                yield folder, old, new, moved

    def report(self, run_id: str, git: HostGit, scratch: Path, *, can_undo: bool) -> Report:
        files = [(shown(change.path, self.workspace) or "./", change) for change in self.files()]
        commits, dropped, refs = 0, 0, []
        for folder, old, new, moved in self.refs():
            is_top = folder == f"{self.workspace}/.git" or not folder.startswith(self.workspace + "/")
            # The history of a fresh clone is not the run's work.
            if not (old or is_top):
                continue
            prefix = "" if is_top else shown(folder, self.workspace).removesuffix("/.git") + ":"
            refs += [prefix + name.removeprefix("refs/").removeprefix("heads/") for name in moved]
            commits += count_commits(git, scratch, folder, new, moved, old)
            dropped += count_commits(git, scratch, folder, old, moved, new)
        return Report(
            run_id,
            can_undo,
            added=[path for path, change in files if not change.old],
            modified=[path for path, change in files if change.old and change.new],
            deleted=[path for path, change in files if not change.new],
            commits=commits,
            dropped_commits=dropped,
            refs=refs,
            git_changed=any(not is_index_refresh(change, self.after) for change in self.in_git),
            not_covered=all_shown(self._not_covered(can_undo), self.workspace),
            runs_on_host=all_shown((change.path for change in self.own if self._runs_on_host(change)), self.workspace),
        )

    def _not_covered(self, can_undo: bool) -> Iterator[str]:
        for path in {*self.before.left_out, *self.after.left_out}:
            old, new = self.before.folders.get(path), self.after.folders.get(path)
            if name_of(path) not in CACHES and not (old and new and old.signature == new.signature):
                yield path + "/"
        for path, old_entry, _ in self.in_work if can_undo else ():
            if old_entry and old_entry.content is None and stat.S_ISREG(old_entry.mode):
                yield path

    def _runs_on_host(self, change: Change) -> bool:
        if not change.new or change.new.is_folder:
            return False
        path, read = shown(change.path, self.workspace), self.after.read
        return runs_on_host(path, is_link=change.new.is_link, contents=lambda: (read(change.old), read(change.new)))
