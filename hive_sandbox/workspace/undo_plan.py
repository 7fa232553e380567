"""Works out what an undo has to do, and where it would overwrite something newer."""

import stat
from collections.abc import Collection, Sequence

from hive_sandbox.workspace.comparison import Comparison
from hive_sandbox.workspace.history import Run
from hive_sandbox.workspace.left_out import CACHES
from hive_sandbox.workspace.paths import above, name_of, parent, within_any
from hive_sandbox.workspace.snapshot import Change, Entry, Snapshot, changes, is_index_refresh, is_same


class UndoPlan:
    def __init__(
        self, run: Run, done: Comparison, now: Snapshot, *, only: Sequence[str], barred: Collection[str], force: bool
    ) -> None:
        """`only` narrows the undo to some paths. Nothing in `barred` is brought back."""
        self.run, self.done, self.now, self.only = run, done, now, only
        self.steps: dict[str, Change] = {}
        """From how each path is now to how it should be."""
        self.conflicts: set[str] = set()
        self.lost: list[str] = []
        """Changed, and not in the snapshot."""
        self.left_alone: list[str] = []
        """Changed from the host while the run went on."""
        self.moves: dict[str, str] = {}
        """Where something that the snapshot left out is now, by the place that it came from."""

        self._later = {c.path: c for c in changes(done.after, now) if not is_index_refresh(c, now)}
        for path, wanted, _ in done.all:
            if not self._is_wanted(path) or path in barred or is_same(now.entry(path), wanted):
                continue
            if path in self._later and is_index_refresh(Change(path, wanted, now.entry(path)), now):
                continue
            if within_any(path, done.foreign) and not force:
                self.left_alone.append(path)
            else:
                self._add(path, wanted)
        self._add_new_folders()
        self._add_what_is_in_the_way()
        self._find_moves()
        self._drop_the_impossible()
        self._spare_objects()

    def keep_edits(self) -> None:
        """Leave out the conflicts. A repository is put back whole or not at all."""
        kept = {within_any(path, self.done.git_folders) or path for path in self.conflicts}
        needed = {folder for path in kept for folder in above(path) if self.now.entry(path)}
        self.steps = {
            path: step
            for path, step in self.steps.items()
            if not within_any(path, kept) and not (path in needed and not (step.new and step.new.is_folder))
        }
        self.moves = {origin: place for origin, place in self.moves.items() if not within_any(origin, kept)}

    def _is_wanted(self, path: str) -> bool:
        return not self.only or bool(within_any(path, self.only))

    def _add(self, path: str, wanted: Entry | None) -> None:
        current = self.now.entry(path)
        self.steps[path] = Change(path, current, wanted)
        if later := self._later.get(path):
            # An interrupted undo can stop between removing one kind of thing and making the other.
            is_halfway = not current and wanted and later.old and wanted.is_folder != later.old.is_folder
            is_same_folder = current and current.is_folder and (wanted or later.old or current).is_folder
            if not (is_halfway or is_same_folder or name_of(path) == "FETCH_HEAD"):
                self.conflicts.add(path)
        elif path in self.run.doubtful:
            self.conflicts.add(path)

    def _add_new_folders(self) -> None:
        """Small dependency folders that the run made are known to `now` alone, file by file."""
        made = {path for path in self.done.after.left_out if path not in self.done.before.folders}
        for folder in self.now.folders if made else ():
            if within_any(folder, made):
                files = self.now.files(folder)
                for path, entry in [
                    (folder, self.now.entry(folder)),
                    *((f"{folder}/{n}", e) for n, e in files.items()),
                ]:
                    if entry and self._is_wanted(path):
                        self.steps[path] = Change(path, entry, self.done.before.entry(path))
                        if entry.ctime > self.run.ended * 1e9 and name_of(within_any(folder, made)) not in CACHES:
                            self.conflicts.add(path)

    def _add_what_is_in_the_way(self) -> None:
        for folder in {folder for step in self.steps.values() if step.new for folder in above(step.path)}:
            current, wanted = self.now.entry(folder), self.done.before.entry(folder)
            if wanted and folder not in self.steps and not (current and current.is_folder):
                self._add(folder, wanted)
        to_be_files = {
            path for path, old, new in self.steps.values() if old and old.is_folder and new and not new.is_folder
        }
        for path, later in self._later.items():
            if later.new and within_any(parent(path), to_be_files):
                self._add(path, None)

    def _find_moves(self) -> None:
        def identity(path: str, entry: Entry) -> tuple[object, ...]:
            # Inode numbers are reused, so something else has to match too.
            return (entry.inode, name_of(path)) if entry.is_folder else (entry.inode, entry.size, entry.mtime)

        leaving = {identity(path, old): path for path, old, new in self.steps.values() if old and not new}
        for path, old, new in list(self.steps.values()):
            if new and new.content is None and not old and (place := leaving.pop(identity(path, new), None)):
                self.moves[path] = place
        moving = {*self.moves, *self.moves.values()}
        self.steps = {path: step for path, step in self.steps.items() if not within_any(path, moving)}
        self.conflicts = {path for path in self.conflicts if not within_any(path, moving)}

    def _drop_the_impossible(self) -> None:
        for path, old, new in list(self.steps.values()):
            is_mode_only = old and new and old.is_folder and new.is_folder
            is_unknown = (new and new.content is None) or (old and old.is_folder and old.content is None)
            if is_unknown and not is_mode_only:
                del self.steps[path]
                self.conflicts.discard(path)
                self.lost += [path] * (name_of(path) not in CACHES and not (new and stat.S_ISSOCK(new.mode)))
        for path in self.done.before.left_out:
            old_folder, folder = self.done.before.folders[path], self.done.after.folders.get(path)
            if folder and folder.signature != old_folder.signature and name_of(path) not in CACHES:
                self.lost += [path] * self._is_wanted(path)

    def _spare_objects(self) -> None:
        """Git objects that the run added stay if anything that stays could need them."""
        newer = [path for path, c in self._later.items() if not is_same(c.new, self.done.before.entry(path))]
        staying = [p for p in (*newer, *self.left_alone) if p not in self.steps and name_of(p) != "config"]
        for folder in self.done.git_folders & set(self.done.before.git_folders):
            if not self._is_wanted(folder) or any(path.startswith(folder + "/") for path in staying):
                objects = f"{folder}/objects/"
                self.steps = {
                    path: step for path, step in self.steps.items() if step.new or not path.startswith(objects)
                }
