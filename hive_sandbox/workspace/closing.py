"""Ends a run: disarms what was planted, removes placeholders, takes the second snapshot and records the run."""

from collections.abc import Collection
from contextlib import nullcontext, suppress

from hive_sandbox.errors import HiveError
from hive_sandbox.settings.folders import Folders
from hive_sandbox.text import Notify, some
from hive_sandbox.workspace import foreign, placeholders, unfinished
from hive_sandbox.workspace.capture import CLOCK_TICK_NS, Capture
from hive_sandbox.workspace.commits import is_needed_for_report
from hive_sandbox.workspace.comparison import Comparison
from hive_sandbox.workspace.depths import Depths
from hive_sandbox.workspace.git_folders import Roots
from hive_sandbox.workspace.git_index import Tracked
from hive_sandbox.workspace.hiding import remember_secrets
from hive_sandbox.workspace.history import History, Run
from hive_sandbox.workspace.host_git import HostGit
from hive_sandbox.workspace.layout import Layout
from hive_sandbox.workspace.left_out import LeftOutRule
from hive_sandbox.workspace.paths import all_shown, inode, name_of, parent, shown
from hive_sandbox.workspace.planted import Inspection
from hive_sandbox.workspace.quarantine import Quarantine
from hive_sandbox.workspace.report import Report
from hive_sandbox.workspace.snapshot import Snapshot
from hive_sandbox.workspace.tree import Tree
from hive_sandbox.workspace.unfinished import Unfinished


class Closing:
    """Every step can be done again, so a check that is interrupted is simply repeated. The caller holds the lock."""

    def __init__(self, run: Unfinished, history: History, git: HostGit, depths: Depths, notify: Notify) -> None:
        self.open, self.history, self.git, self.depths, self.notify = run, history, git, depths, notify
        self.roots = Roots(*run.roots)
        self.problems: list[str] = []

    def run(
        self,
        status: int | None,
        ended: float,
        before: Snapshot | None,
        pinned: Collection[str] = (),
        earlier: Layout | None = None,
    ) -> Report:
        run, workspace = self.open, self.roots.workspace
        record = Run(
            run.id, run.roots, run.agent, run.command, run.started, ended, status, run.undoes,
            before="", after="", hidden=run.hidden, foreign=(), doubtful=(), report=Report(run.id),
        )  # fmt: skip
        with Tree(run.roots, run.undoes and run.id) as tree:
            layout = self._walk(tree, before, earlier)
            untouched = {path for path in (*run.sealed, *pinned) if inode(path) == run.inodes[path]}
            deep, stamps = self.depths.search((path for path in layout.left_out if path not in untouched), tree.unlock)
            quarantine = Quarantine(self.history.quarantine(run.id), tree)
            if not run.undoes:
                Inspection(self.roots, self.git, tree, self._trusted(tree), quarantine).run([layout, deep], untouched)
                quarantine.save()
                record = record._replace(hidden=[*run.hidden, *self._follow_secrets(tree)])
            ignored = release_placeholders(run, self.history.folders, tree, layout)
            if quarantine.items:
                layout = self._walk(tree, before, earlier)
            if before:
                try:
                    record = self._compare(record, tree, layout, before, ignored, stamps)
                except (HiveError, OSError) as error:
                    self.problems.append(f"cannot record what the run changed: {error}")
                    record = record._replace(before=run.before)
        self.problems += [f"do not run git here before removing {failure}" for failure in quarantine.failures]
        taken = [{"path": shown(i.path, workspace), "reason": i.reason, "copy": i.copy} for i in quarantine.items]
        record = record._replace(
            doubtful=sorted(set(record.doubtful) - {item.path for item in quarantine.items}),
            report=record.report._replace(quarantined=taken, problems=self.problems),
        )
        try:
            self.history.save(record)
        except OSError as error:
            self.problems.append(f"cannot save the run's record: {error.strerror}")
        self.depths.save()
        return record.report

    def _walk(self, tree: Tree, before: Snapshot | None, earlier: Layout | None) -> Layout:
        rule = LeftOutRule(self.roots.workspace, Tracked())
        layout = Layout(
            self.roots.all, before.keeping_decisions(rule) if before else rule, tree.unlock, earlier=earlier
        )
        for folder, listing in layout.folders.items() if self.open.undoes else ():
            if tree.draft in listing.files:
                tree.remove(f"{folder}/{tree.draft}")
        return layout

    def _trusted(self, tree: Tree) -> dict[str, list[object]]:
        """What an overlapping run had planted was there at the start, and is no better for that."""
        trusted = dict(self.open.controls)
        folders = {folder: folder.stat().st_mtime for folder in self.history.quarantine("").glob("*")}
        for folder in sorted(folders, key=folders.__getitem__):
            is_overlapping = folders[folder] >= self.open.started - CLOCK_TICK_NS / 1e9 and folder.name != self.open.id
            for item in Quarantine(folder, tree).items if is_overlapping else ():
                trusted[item.path] = [0, f"text:{item.replacement}"]
        return trusted

    def _follow_secrets(self, tree: Tree) -> list[str]:
        """Where hidden files are now, if their folder was renamed."""
        run = self.open
        lost = {run.inodes[path]: path for path in run.hidden if path in run.inodes and inode(path) != run.inodes[path]}
        names = {name_of(path) for path in lost.values()}
        found = {
            path: inode(path)
            for folder, listing in (Layout(self.roots.all, unlock=tree.unlock).folders if lost else {}).items()
            for path in (f"{folder}/{name}" for name in names.intersection(listing.files + listing.folders))
            if inode(path) in lost
        }
        try:
            remember_secrets(self.history.state, list(found))
        except (HiveError, OSError):
            self.problems.append(f"secrets were moved, and the next run may see them: {some(list(found))}")
        if replaced := [path for number, path in lost.items() if number not in found.values() and inode(path)]:
            listed = some(all_shown(replaced, self.roots.workspace))
            self.problems.append(f"replaced on the host during the run, and so no longer hidden from it: {listed}")
        return list(found)

    def _compare(
        self, record: Run, tree: Tree, layout: Layout, before: Snapshot, ignored: list[str], stamps: dict[str, str]
    ) -> Run:
        run = self.open
        with self.history.store() if run.before else nullcontext(before.store) as store:
            before.store = store
            capture = Capture(store, tree, run.max_bytes, self.notify, None if run.before else is_needed_for_report)
            after = capture.take(layout, before, ignored=ignored, stamps=stamps)
            is_unchanged = after.folders == before.folders
            reference = run.before if is_unchanged or not run.before else after.save()
            record = record._replace(before=run.before, after=reference)
            if is_unchanged:
                return record
            by_host, mixed = ([], []) if run.undoes else foreign.by_host(run, layout, before, after)
            comparison = Comparison(self.roots.workspace, before, after, by_host)
            # After a crash this check can come much later, when the user has gone on working.
            late = [c.path for c in comparison.all if c.new and c.new.ctime > record.ended * 1e9]
            report = comparison.report(run.id, self.git, self.history.folder, can_undo=bool(run.before))
            return record._replace(foreign=by_host, doubtful=late + mixed, report=report)


def release_placeholders(run: Unfinished, folders: Folders, tree: Tree, layout: Layout | None) -> list[str]:
    """Remove those that no other run needs. Returns all that a snapshot should overlook."""
    mine = dict(run.placeholders)
    gone = {run.inodes.get(parent(path)): parent(path) for path in mine if inode(path) != run.inodes.get(path)}
    if layout and gone:
        moved = {gone[number]: folder for folder in layout.folders if (number := inode(folder)) in gone}
        mine = placeholders.following_moves(mine, moved)
    with unfinished.placeholder_lock(folders):
        others = unfinished.claimed_placeholders(folders, but=run.id)
        unused = placeholders.unused(others | mine)
        for path in unused:
            if path not in others:
                with suppress(OSError):
                    tree.remove(path)
        # Two runs that end together must not each leave a placeholder to the other.
        if others.keys() & mine.keys():
            with suppress(OSError):
                run._replace(placeholders={}).save(folders)
    return unused


def abandon(folders: Folders, run_id: str) -> None:
    """End a run whose command never started. It leaves no trace."""
    if run := unfinished.load(folders, run_id):
        with Tree(run.roots) as tree:
            release_placeholders(run, folders, tree, None)
        run.remove(folders)
