"""The mounts that make git work inside while nothing that the host's git obeys can be changed."""

import os
from collections.abc import Collection
from pathlib import Path

from hive_sandbox.host.files import read_untrusted
from hive_sandbox.plan.mounts import Mount
from hive_sandbox.workspace.git_controls import Control, Controls
from hive_sandbox.workspace.git_folders import (
    Roots,
    checkout_above,
    common_folder,
    git_folder_of,
    is_worktree_record,
    worktree_of,
)
from hive_sandbox.workspace.git_index import MAX_INDEX_BYTES
from hive_sandbox.workspace.host_git import HostGit
from hive_sandbox.workspace.layout import Layout
from hive_sandbox.workspace.left_out import is_ignored
from hive_sandbox.workspace.paths import above, name_of, parent, small_text, within_any
from hive_sandbox.workspace.placeholders import EMPTY, FOLDER, OWN_COMMONDIR

# The repository's config is read-only inside, so nothing may depend on saving an upstream.
GIT_CONFIG = {"push.default": "current", "branch.autoSetupMerge": "false"}
NOTE = (
    "Git's config and hooks are read-only here: use `git -c KEY=VALUE` or `git config --global`, and give "
    "`git pull` its remote and branch. `git branch -m` and `git push -u` work, despite an error about the config."
)


class GitGuards:
    """Only looks, until `stage` is called."""

    def __init__(
        self, roots: Roots, layout: Layout, git: HostGit, staged: Path, *, hidden: Collection[str], writable: bool
    ) -> None:
        self.roots, self.layout, self._staged = roots, layout, staged
        self.mounts: dict[str, Mount] = {}
        """By the host path that each covers."""
        self.placeholders: dict[str, str | None] = {}
        """What must exist to be mounted over, and the content to give it if it does not."""
        self.unguarded: list[str] = []
        """Left to the closing check."""
        self._texts: dict[Path, str] = {}
        self._records: dict[str, Path] = {}

        pointed = {pointer: git_folder_of(pointer) for pointer in layout.pointers if not os.path.islink(pointer)}
        in_use = {*roots.all, *pointed.values()}
        # Other bare repositories are mostly test data, where a placeholder would get committed.
        folders = [
            folder
            for folder in layout.git_folders
            if (name_of(folder) == ".git" or folder in in_use or parent(folder) in layout.in_git)
            and not within_any(folder, hidden)
        ]
        for folder in folders:
            self._adapt(folder, is_ours=folder in in_use)
        for pointer, folder in pointed.items():
            if folder in folders:
                self._adapt_pointer(pointer, folder)
        if not writable:
            return
        for pinned in (f"{roots.workspace}/.git", f"{roots.workspace}/.git/modules"):
            # A mount point cannot be renamed or replaced.
            if pinned in layout.folders:
                self.mounts[pinned] = Mount("read-write", Path(pinned), roots.inside(pinned))
        self._exclude(hidden, folders)
        controls = Controls(roots, git)
        found = [*controls.of_pointers(layout), *controls.of_enclosing_repository()]
        found += [control for f in folders if f not in self._records for control in controls.of_git_folder(f)]
        self._protect([control for control in found if not within_any(control[1], hidden)])

    def stage(self) -> None:
        """Create the sources of the mounts."""
        for path, text in self._texts.items():
            path.write_bytes(os.fsencode(text))
        for copy in self._records.values():
            copy.mkdir(exist_ok=True)

    def copy_records(self) -> None:
        """Fill the stand-ins for other worktrees' records, so that `git gc` keeps what those worktrees use."""
        for record, copy in self._records.items():
            for name in self.layout.folders[record].files:
                if name in ("HEAD", "index", "gitdir") or name.startswith("sharedindex."):
                    (copy / name).write_bytes(read_untrusted(Path(record, name), MAX_INDEX_BYTES) or b"")
            (copy / "commondir").write_text("../..\n")
            (copy / "locked").write_text("it is on the host\n")

    def _adapt(self, folder: str, *, is_ours: bool) -> None:
        if within_any(folder, self._records):
            return
        if is_worktree_record(folder) and not is_ours and not worktree_of(folder).startswith("/workspace/"):
            self._records[folder] = self._source()
            self.mounts[folder] = Mount("read-write", self._records[folder], self.roots.inside(folder))
            return
        # A submodule's `core.worktree` is wrong inside, and `git submodule update` insists on rewriting it.
        for config in (f"{folder}/config", f"{folder}/config.worktree") if is_ours else ():
            lines = small_text(config).split("\n")
            kept = [line for line in lines if line.partition("=")[0].strip() != "worktree"]
            if kept != lines:
                self._replace(config, "\n".join(kept))

    def _adapt_pointer(self, pointer: str, folder: str) -> None:
        inside = self.roots.inside
        if os.path.relpath(inside(folder), inside(parent(pointer))) != small_text(pointer)[8:].rstrip("\n"):
            self._replace(pointer, f"gitdir: {inside(folder)}\n")
        if is_worktree_record(folder) and worktree_of(folder) == parent(pointer):
            self._replace(f"{folder}/gitdir", f"{inside(pointer)}\n")
            if small_text(f"{folder}/commondir").startswith("/"):
                self._replace(f"{folder}/commondir", "../..\n")

    def _exclude(self, hidden: Collection[str], git_folders: list[str]) -> None:
        """Keep `git add -A` from committing a hidden file as empty, and `git stash -u` from failing on it."""
        patterns: dict[str, str] = {}
        for path in hidden:
            checkout = checkout_above(path)
            folder = git_folder_of(f"{checkout}/.git")
            if folder in git_folders and not is_ignored(path, checkout):
                exclude = f"{common_folder(folder)}/info/exclude"
                spelled = "".join("?" if c == "\n" else "\\" + c if c in "\\*?[ " else c for c in path[len(checkout) :])
                patterns[exclude] = f"{patterns.get(exclude, '')}\n{spelled}\n"
        for exclude, lines in patterns.items():
            if os.path.realpath(exclude) == exclude and (os.path.isfile(exclude) or _can_be_created(exclude)):
                self.placeholders[exclude] = EMPTY
                self._replace(exclude, small_text(exclude) + lines)

    def _protect(self, controls: list[Control]) -> None:
        hook_folders = {path for kind, path in controls if kind == "hooks"}
        for kind, path in controls:
            is_covered = (
                path in self.mounts or within_any(parent(path), hook_folders) or within_any(path, self._records)
            )
            if is_covered or kind in ("link", "todo", "strategy") or path.endswith("/sequencer/opts"):
                continue
            if os.path.islink(path) or not (os.path.exists(path) or _can_be_created(path)):
                continue
            if kind == "commondir" and not os.path.exists(path) and os.path.isdir(f"{parent(path)}/reftable"):
                # With a `commondir`, git would open the one ref table twice and fail to lock it, on the host too.
                self.unguarded.append(path)
                continue
            self.placeholders[path] = {"hooks": FOLDER, "commondir": OWN_COMMONDIR}.get(kind, EMPTY)
            self.mounts[path] = Mount("read-only", Path(path), self.roots.inside(path))

    def _replace(self, path: str, text: str) -> None:
        source = self._source()
        self._texts[source] = text
        self.mounts[path] = Mount("read-only", source, self.roots.inside(path))

    def _source(self) -> Path:
        return self._staged / f"git-{len(self._texts) + len(self._records)}"


def _can_be_created(path: str) -> bool:
    """By the user, and so by the sandbox."""
    existing = next(folder for folder in above(path) if os.path.lexists(folder))
    return os.path.isdir(existing) and (os.access(existing, os.W_OK) or os.stat(existing).st_uid == os.geteuid())
