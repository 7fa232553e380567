"""Tells which changes during a run came from the host, so that neither the report nor undo claims them."""

import os
from collections.abc import Iterator

from hive_sandbox.workspace.commits import read_refs
from hive_sandbox.workspace.git_folders import Roots, common_folder, git_folder_of, is_worktree_record, worktree_of
from hive_sandbox.workspace.layout import Layout
from hive_sandbox.workspace.paths import inode, is_within, name_of, parent, small_text
from hive_sandbox.workspace.snapshot import Snapshot
from hive_sandbox.workspace.unfinished import Unfinished

MAIN_CHECKOUT_FILES = ("HEAD", "index", "logs/HEAD", "ORIG_HEAD", "FETCH_HEAD", "COMMIT_EDITMSG", "modules")


def by_host(run: Unfinished, layout: Layout, before: Snapshot, after: Snapshot) -> tuple[list[str], list[str]]:
    """The paths where every change is the host's, and those that hold changes of both sides."""
    checkouts = list(_other_checkouts(Roots(*run.roots), layout))
    theirs, mixed = [*_mounted_over(run), *checkouts], []
    for common, branch in _other_branches(checkouts):
        old, new = read_refs(before, common).get(branch), read_refs(after, common).get(branch)
        if new and new != old:
            theirs += [f"{common}/{branch}", f"{common}/logs/{branch}"]
            mixed += [] if after.entry(f"{common}/{branch}") else [f"{common}/packed-refs"]
    return theirs, mixed


def _mounted_over(run: Unfinished) -> Iterator[str]:
    """Only the host can have started a change to these, unless their folder was swapped for another."""
    for path in (*run.sealed, *run.hidden, *run.controls):
        if path in run.inodes and inode(parent(path)) == run.inodes.get(parent(path)) and os.path.lexists(path):
            yield path


def _other_checkouts(roots: Roots, layout: Layout) -> Iterator[str]:
    """The files of worktrees outside the workspace: work goes on there meanwhile."""
    for folder in layout.git_folders:
        if is_worktree_record(folder):
            checkout = worktree_of(folder)
            if is_within(checkout, roots.workspace) or git_folder_of(f"{checkout}/.git") != folder:
                continue
            yield folder
        elif folder == roots.outside_git and git_folder_of(f"{roots.workspace}/.git") != folder:
            yield from filter(os.path.lexists, (f"{folder}/{name}" for name in MAIN_CHECKOUT_FILES))


def _other_branches(checkouts: list[str]) -> Iterator[tuple[str, str]]:
    """The common folder and the branch of each of the other checkouts."""
    for path in checkouts:
        folder = parent(path) if name_of(path) == "HEAD" else path
        head = small_text(f"{folder}/HEAD").strip()
        if head.startswith("ref: refs/heads/") and "\0" not in head:
            yield common_folder(folder), head[5:]
