"""Puts a workspace back. What it overwrites goes into a snapshot first, so an undo is a run like any other."""

import errno
import os
import stat
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

from hive_sandbox.errors import HiveError
from hive_sandbox.text import Notify, some
from hive_sandbox.workspace.capture import Capture
from hive_sandbox.workspace.closing import Closing
from hive_sandbox.workspace.comparison import Comparison
from hive_sandbox.workspace.depths import Depths
from hive_sandbox.workspace.git_index import Tracked
from hive_sandbox.workspace.history import History, Run, require_snapshot
from hive_sandbox.workspace.host_git import HostGit
from hive_sandbox.workspace.layout import Layout, Listing, list_folder
from hive_sandbox.workspace.left_out import LeftOutRule
from hive_sandbox.workspace.paths import all_shown, name_of, parent, shown, within_any
from hive_sandbox.workspace.placeholders import unused
from hive_sandbox.workspace.quarantine import Quarantine
from hive_sandbox.workspace.snapshot import Change, Snapshot
from hive_sandbox.workspace.tree import Tree
from hive_sandbox.workspace.undo_plan import UndoPlan
from hive_sandbox.workspace.unfinished import Unfinished, claimed_placeholders

MAX_NEW_FOLDER_FILES = 5000
"""A left-out folder that the run made is removed only if it is small enough to keep for a redo."""


class Conflicts(HiveError):
    def __init__(self, paths: list[str]) -> None:
        hint = "Nothing was undone. Pass --keep-edits to undo the rest, or --force to undo these too."
        super().__init__(f"changed since the run: {some(paths, 10)}", hint, 1)
        self.paths = paths


class Undone(NamedTuple):
    id: str
    """Of the undo's own entry in the history, or "" if it changed nothing."""
    restored: list[str]
    kept: list[str]
    lost: list[str]
    left_alone: list[str]
    failed: list[str]


class Undo:
    def __init__(self, history: History, run: Run, env: Mapping[str, str], max_bytes: int, notify: Notify) -> None:
        self.history, self.run, self.max_bytes, self.notify = history, run, max_bytes, notify
        self.workspace, self.id = str(history.project), os.urandom(6).hex()
        self.git, self.depths = HostGit(env, self.workspace), Depths(history.folder / "depths.json")
        self.overlapping = [other for other in history.runs() if run.overlaps(other)]

    def changes(
        self,
        only: Sequence[str] = (),
        *,
        force: bool = False,
        approved: Collection[str] = (),
        keep_edits: bool = False,
        dry_run: bool = False,
    ) -> Undone:
        """Raises `Conflicts` rather than overwrite a later edit that is not `approved`."""
        require_snapshot(self.run)
        with self._session() as (capture, record):
            store = capture.store
            before, after = Snapshot.load(store, self.run.before), Snapshot.load(store, self.run.after)
            done = Comparison(self.workspace, before, after, self.run.foreign)
            self._require_changes_under(only, done)
            now = self._look(capture, before, after)
            planted = (item["path"] for other in self.overlapping for item in other.report.quarantined)
            barred = {os.path.join(self.workspace, path) for path in planted}
            plan = UndoPlan(self.run, done, now, only=only, barred=barred, force=force)
            conflicts = self._shown(plan.conflicts)
            if keep_edits:
                plan.keep_edits()
            elif not (force or set(conflicts) <= set(approved)):
                raise Conflicts(conflicts)
            failed = self._keep_the_rest(capture, now, plan)
            touched = [*plan.steps, *plan.moves]
            if touched and not dry_run:
                record(now)
                failed += _apply(plan, capture.tree, now)
        return Undone(
            self.id if touched and not dry_run else "",
            self._shown({within_any(path, done.git_folders) or path for path in touched}),
            conflicts if keep_edits else [],
            self._shown(plan.lost),
            self._shown(plan.left_alone),
            [failure.removeprefix(self.workspace + "/") for failure in failed],
        )

    def quarantined(self, only: Sequence[str] = (), *, dry_run: bool = False) -> Undone:
        """Put back what the run's closing check moved aside."""
        with self._session() as (capture, record):
            quarantine = Quarantine(self.history.quarantine(self.run.id), capture.tree)
            items = [item for item in quarantine.items if not only or within_any(item.path, only)]
            if not items:
                raise HiveError(f"nothing{' there' if only else ''} was moved aside after run {self.run.id}", "", 1)
            if not dry_run:
                latest = Snapshot.load(capture.store, capture.store.note("latest"))
                record(self._look(capture, latest, latest))
                for item in items:
                    quarantine.restore(item)
        return Undone("" if dry_run else self.id, self._shown({item.path for item in items}), [], [], [], [])

    @contextmanager
    def _session(self) -> Iterator[tuple[Capture, Callable[[Snapshot], None]]]:
        """Yields a call that must come before the first change. From then on the undo is recorded, even if killed."""
        history, begun = self.history, list[tuple[Unfinished, Snapshot]]()

        def record(now: Snapshot) -> None:
            own = Unfinished(self.id, list(self.run.roots), agent="undo", undoes=self.run.id, started=time.time())
            own = own._replace(before=now.save(), max_bytes=self.max_bytes, hidden=list(self.run.hidden))
            own.save(history.folders, durable=True)
            begun.append((own, now))

        with history.lock():
            if busy := history.open_runs():
                raise HiveError(f"run {busy[0].id} is still using this folder", "End it first, or `hive stop` it.", 1)
            with history.store() as store, Tree(self.run.roots, self.id) as tree:
                yield Capture(store, tree, self.max_bytes, self.notify), record
            for own, now in begun:
                Closing(own, history, self.git, self.depths, self.notify).run(0, time.time(), now)
                own.remove(history.folders)

    def _look(self, capture: Capture, before: Snapshot, after: Snapshot) -> Snapshot:
        as_before = before.keeping_decisions(after.keeping_decisions(LeftOutRule(self.workspace, Tracked())))
        made = {path for path in after.left_out if path not in before.folders and _is_small(path)}

        def leaves_out(path: str, listing: Listing | None) -> bool:
            return not (made and within_any(path, made)) and as_before(path, listing)

        layout = Layout(self.run.roots, leaves_out, capture.tree.unlock)
        stamps = self.depths.search(layout.left_out, capture.tree.unlock)[1]
        ignored = unused(claimed_placeholders(self.history.folders))
        return capture.take(
            layout, Snapshot.load(capture.store, capture.store.note("latest")), ignored=ignored, stamps=stamps
        )

    def _keep_the_rest(self, capture: Capture, now: Snapshot, plan: UndoPlan) -> list[str]:
        """Nothing is overwritten that could not be brought back, however large. Returns what stays for that."""
        failed = []
        for path, old, _ in list(plan.steps.values()):
            if old and old.content is None and stat.S_ISREG(old.mode):
                kept = capture.keep(path, old)
                if kept.content is None:
                    del plan.steps[path]
                    failed.append(f"{path}: cannot be read")
                listing = now.store.put_json(now.files(parent(path)) | {name_of(path): kept})
                now.folders[parent(path)] = now.folders[parent(path)]._replace(listing=listing)
        return failed

    def _require_changes_under(self, only: Sequence[str], done: Comparison) -> None:
        changed = [*(change.path for change in done.all), *done.before.left_out]
        for path in only:
            if not any(within_any(other, (path,)) for other in changed):
                problem = f"run {self.run.id} did not change {shown(path, self.workspace)}"
                raise HiveError(problem, f"`hive diff {self.run.id} --stat` lists what it changed.", 1)

    def _shown(self, paths: Collection[str]) -> list[str]:
        return all_shown(paths, self.workspace)


def _apply(plan: UndoPlan, tree: Tree, now: Snapshot) -> list[str]:
    """Adds before it removes, and git's objects before its refs, so that an interruption breaks the least."""
    steps, failed = sorted(plan.steps.values()), []

    def make_folder(step: Change) -> None:
        assert step.new
        if step.old and not step.old.is_folder:
            tree.remove(step.path)
        if not (step.old and step.old.is_folder):
            tree.make_folder(step.path)
        tree.modes[step.path] = stat.S_IMODE(step.new.mode)

    def write(step: Change) -> None:
        assert step.new and step.new.content is not None
        if step.old and step.old.is_folder:
            tree.remove(step.path)
        tree.write(
            step.path, step.new.mode, step.new.content if step.new.is_link else now.store.chunks(step.new.content)
        )

    def remove(step: Change) -> None:
        try:
            tree.remove(step.path)
        except OSError as error:
            # A folder stays for the sake of whatever stays in it.
            if error.errno not in (errno.ENOTEMPTY, errno.ENOENT):
                raise

    files = sorted((s for s in steps if s.new and not s.new.is_folder), key=lambda s: "/objects/" not in s.path)
    for action, batch in (
        (make_folder, [step for step in steps if step.new and step.new.is_folder]),
        (write, [step for step in files if not (step.old and step.old.is_folder)]),
        (lambda step: tree.move(plan.moves[step.path], step.path), [Change(path, None, None) for path in plan.moves]),
        (remove, [step for step in reversed(steps) if not step.new]),
        (write, [step for step in files if step.old and step.old.is_folder]),
    ):
        for step in batch:
            try:
                action(step)
            except OSError as error:
                failed.append(f"{step.path}: {error.strerror}")
    return failed


def _is_small(folder: str) -> bool:
    pending, total = [folder], 0
    while pending and total <= MAX_NEW_FOLDER_FILES:
        with suppress(OSError):
            listing = list_folder(path := pending.pop())
            total += len(listing.files) + len(listing.folders)
            pending += [f"{path}/{name}" for name in listing.folders]
    return total <= MAX_NEW_FOLDER_FILES
