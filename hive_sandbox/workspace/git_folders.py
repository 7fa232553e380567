"""Where a checkout's git folder is. A sandbox can write any pointer, so one counts only if its target agrees."""

import os
from pathlib import Path
from typing import NamedTuple

from hive_sandbox.plan.mounts import WORKSPACE
from hive_sandbox.plan.path_policy import PathPolicy
from hive_sandbox.workspace.host_git import HostGit
from hive_sandbox.workspace.paths import above, is_within, name_of, parent, small_text, within_any

OUTSIDE_GIT = "/hive/git"
"""Where the git folder of a linked worktree or a submodule appears."""


class Roots(NamedTuple):
    """What a sandbox can write on the host."""

    workspace: str
    outside_git: str = ""

    @property
    def all(self) -> tuple[str, ...]:
        return tuple(filter(None, self))

    def holds(self, path: str) -> bool:
        return any(is_within(path, root) for root in self.all)

    def inside(self, path: str) -> str:
        """The sandbox's name for a path that these hold."""
        if is_within(path, self.workspace):
            return WORKSPACE + path[len(self.workspace) :]
        return OUTSIDE_GIT + path[len(self.outside_git) :]


def find_roots(workspace: str, policy: PathPolicy, git: HostGit) -> tuple[Roots, str]:
    """Also returns a notice if git's history stays out of the sandbox."""
    dot_git, alone = f"{workspace}/.git", Roots(workspace)
    if not os.path.lexists(dot_git):
        top = checkout_above(workspace)
        cure = "run hive from there to include it" if not policy.refusal(Path(top or "/")) else "hive cannot include it"
        return alone, top and f"git history is outside this folder, in {top}: {cure}"
    target = git_folder_of(dot_git)
    if is_within(target, workspace):
        return alone, ""
    common = common_folder(target)
    if not _points_back(target, workspace, git):
        reason = "does not name this folder as its worktree (`git worktree repair` mends a moved one)"
    elif is_within(workspace, common):
        reason = "contains this folder (keep worktrees beside the repository, not in it)"
    else:
        reason = policy.refusal(Path(common)) or ""
    if reason:
        return alone, f"git will not work inside: .git leads to {target or 'nothing'}, which {reason}"
    return Roots(workspace, common), ""


def is_sandbox_path(path: str) -> bool:
    """Such as `git worktree add` writes inside. On the host it leads nowhere."""
    top = within_any(os.path.normpath(path), (WORKSPACE, OUTSIDE_GIT))
    return bool(top) and not os.path.lexists(top)


def checkout_above(path: str) -> str:
    return next((folder for folder in above(path) if os.path.lexists(f"{folder}/.git")), "")


def pointer_target(dot_git: str) -> str:
    """Where a `.git` file leads, with its links not yet resolved, or ""."""
    text = small_text(os.path.realpath(dot_git))
    return _beside(parent(dot_git), text[8:]) if text.startswith("gitdir: ") else ""


def git_folder_of(dot_git: str) -> str:
    target = dot_git if os.path.isdir(dot_git) else pointer_target(dot_git)
    return target and os.path.realpath(target)


def is_worktree_record(git_folder: str) -> bool:
    """Whether this is `worktrees/NAME` in the folder that its `commondir` names."""
    if name_of(parent(git_folder)) != "worktrees":
        return False
    named = _beside(git_folder, small_text(f"{git_folder}/commondir"))
    return bool(named) and os.path.realpath(named) == parent(parent(git_folder))


def common_folder(git_folder: str) -> str:
    return parent(parent(git_folder)) if is_worktree_record(git_folder) else git_folder


def worktree_of(record: str) -> str:
    """The checkout that a worktree record names."""
    named = _beside(record, small_text(f"{record}/gitdir"))
    return named and os.path.realpath(parent(named))


def _points_back(target: str, workspace: str, git: HostGit) -> bool:
    if not target or not os.path.isdir(f"{common_folder(target)}/objects"):
        return False
    if is_worktree_record(target):
        return worktree_of(target) == workspace
    texts = (small_text(f"{target}/{name}") for name in ("config", "config.worktree"))
    named = [value for text in texts for key, value in git.config(text) or () if key == "core.worktree" and value]
    return bool(named) and os.path.realpath(os.path.join(target, named[-1])) == workspace


def _beside(folder: str, line: str) -> str:
    # As git reads it: up to a NUL, less the line ending.
    line = line.rstrip("\r\n").partition("\0")[0]
    return line and os.path.join(folder, line)
