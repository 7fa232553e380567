"""Finds every path through which a workspace can make the host's git run code."""

import os
from collections.abc import Callable, Iterator
from typing import Literal

from hive_sandbox.workspace.git_folders import (
    Roots,
    checkout_above,
    common_folder,
    git_folder_of,
    pointer_target,
)
from hive_sandbox.workspace.host_git import HostGit
from hive_sandbox.workspace.layout import Layout, Unlock
from hive_sandbox.workspace.paths import above, name_of, parent, small_text

Kind = Literal["config", "hooks", "hook", "commondir", "pointer", "link", "todo", "strategy", "index"]
Control = tuple[Kind, str]

HOOK_NAMES = (
    "applypatch-msg", "pre-applypatch", "post-applypatch", "pre-commit", "pre-merge-commit", "prepare-commit-msg",
    "commit-msg", "post-commit", "pre-rebase", "post-checkout", "post-merge", "pre-push", "pre-receive", "update",
    "proc-receive", "post-receive", "post-update", "reference-transaction", "push-to-checkout", "pre-auto-gc",
    "post-rewrite", "sendemail-validate", "fsmonitor-watchman", "post-index-change", "p4-changelist",
    "p4-prepare-changelist", "p4-post-changelist", "p4-pre-submit",
)  # fmt: skip
IN_PROGRESS: dict[str, Kind] = {
    "rebase-merge/git-rebase-todo": "todo",
    "rebase-merge/strategy": "strategy",
    "sequencer/opts": "config",
}
"""What `git rebase --continue` and `git cherry-pick --continue` obey."""
MAX_LINKS, MAX_INCLUDE_DEPTH = 40, 10


class Controls:
    """Each control is yielded before it is read, so the caller can disarm it first. It need not exist."""

    def __init__(self, roots: Roots, git: HostGit, unlock: Unlock | None = None) -> None:
        self.roots, self.git, self.unlock = roots, git, unlock
        self.is_users_own: Callable[[str], bool] = lambda _hook: False
        """Hooks to pass over, together with whatever they link to."""
        self._checkouts: dict[str, list[str]] = {}

    def everywhere(self, layouts: list[Layout]) -> Iterator[Control]:
        for layout in layouts:
            for folder in layout.in_git:
                # Git writes through links, as with a `COMMIT_EDITMSG` that leads to a shell profile.
                yield from (("link", f"{folder}/{name}") for name in layout.folders[folder].links)
        for layout in layouts:
            yield from self.of_pointers(layout)
        for layout in layouts:
            for folder in layout.git_folders:
                yield from self.of_git_folder(folder)
        yield from self.of_enclosing_repository()
        for layout in layouts:
            for folder in layout.git_folders:
                names = (
                    name for name in layout.folders[folder].files if name.lower().startswith(("index", "sharedindex."))
                )
                yield from (("index", f"{folder}/{name}") for name in names)

    def of_pointers(self, layout: Layout) -> Iterator[Control]:
        for pointer in layout.pointers:
            yield "pointer", pointer
            if os.path.lexists(pointer) and (target := pointer_target(pointer)):
                yield from self._resolve("link", target)
            self._checkouts.setdefault(git_folder_of(pointer), []).append(parent(pointer))

    def of_enclosing_repository(self) -> Iterator[Control]:
        """Its git folder is out of reach, but its hooks folder may not be."""
        top = checkout_above(self.roots.workspace)
        if top and (folder := git_folder_of(f"{top}/.git")):
            self._checkouts[folder] = [top]
            yield from self.of_git_folder(folder)

    def of_git_folder(self, folder: str) -> Iterator[Control]:
        if self.roots.holds(folder):
            yield from self._resolve("commondir", f"{folder}/commondir")
            for name, kind in IN_PROGRESS.items():
                if os.path.lexists(f"{folder}/{parent(name)}"):
                    yield from self._resolve(kind, f"{folder}/{name}")
        common, hook_paths = common_folder(folder), list[str]()
        for config in (*self.git.user_configs, f"{common}/config"):
            yield from self._of_config(config, hook_paths)
        if os.path.lexists(own := f"{folder}/config.worktree") or "worktreeconfig" in _folded(f"{common}/config"):
            yield from self._of_config(own, hook_paths)
        checkouts = [parent(folder)] if name_of(folder).lower() == ".git" else []
        checkouts += self._checkouts.get(folder, ())
        named = {os.path.join(base, path) for path in hook_paths for base in checkouts or [folder]}
        # Husky's hooks in `.husky/_` run their namesakes one level up.
        for hooks in (f"{common}/hooks", *sorted(path.rstrip("/").removesuffix("/_") for path in named)):
            yield from self._of_hooks(hooks, (folder, *checkouts))

    def _of_config(self, path: str, hook_paths: list[str], depth: int = 0) -> Iterator[Control]:
        """Includes are followed whatever their conditions, since the sandbox can change the branch."""
        yield from self._resolve("config", path)
        text = small_text(os.path.realpath(path))
        if depth > MAX_INCLUDE_DEPTH or not ("hookspath" in text.lower() or "[include" in text.lower()):
            return
        for key, value in self.git.config(text) or ():
            if value is None:
                continue
            value = self.git.home + value[1:] if value.startswith("~/") else value
            if key == "core.hookspath":
                hook_paths.append(value)
            elif key.startswith(("include.", "includeif.")) and key.endswith(".path"):
                yield from self._of_config(os.path.join(parent(path), value), hook_paths, depth + 1)

    def _of_hooks(self, path: str, repository: tuple[str, ...]) -> Iterator[Control]:
        yield from self._resolve("link", path)
        real = os.path.realpath(path)
        if not self.roots.holds(real):
            return
        if real in repository or any(real in above(place) for place in repository):
            hooks = [f"{real}/{name}" for name in HOOK_NAMES if os.path.lexists(f"{real}/{name}")]
        else:
            yield "hooks", real
            folders = Layout([real], unlock=self.unlock).folders
            hooks = [f"{folder}/{name}" for folder, listing in folders.items() for name in listing.files]
        for hook in hooks:
            if not hook.endswith(".sample") and not self.is_users_own(hook):
                yield from self._resolve("hook", hook)

    def _resolve(self, kind: Kind, path: str) -> Iterator[Control]:
        """Yield each link on the way that a sandbox could reach, then, unless links were all, where they end."""
        real, pending, followed = "", path.split("/")[::-1], 0
        while pending and followed <= MAX_LINKS:
            name = pending.pop()
            step = real if name in ("", ".") else parent(real) if name == ".." else f"{real}/{name}"
            if os.path.islink(step) and self.roots.holds(step):
                yield "link", step
            if os.path.islink(step):
                target, followed = os.readlink(step), followed + 1
                pending += target.split("/")[::-1]
                step = "" if target.startswith("/") else real
            real = step
        if kind != "link" and not pending and self.roots.holds(real):
            yield kind, real


def _folded(path: str) -> str:
    return small_text(os.path.realpath(path)).lower()
