"""Brings a task's work into the user's checkout.

The new commit, index and files are all worked out in git's object store first, so a conflict changes nothing.
Whatever the user has not committed stays uncommitted, and whatever they have staged stays staged.
"""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from hive_sandbox.errors import HiveError
from hive_sandbox.host.files import locked
from hive_sandbox.tasks.capture import Capture, capture, scratch_folder, with_copied_index
from hive_sandbox.tasks.manage import review_warnings, settled
from hive_sandbox.tasks.model import Task
from hive_sandbox.tasks.project import TaskProject
from hive_sandbox.tasks.repository import Repository, git_failure
from hive_sandbox.text import some

UNFINISHED = {
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
}


class Applied(NamedTuple):
    commit: str
    """The new `HEAD`, or "" if nothing was committed."""
    files: tuple[str, ...]
    """The files that changed in the working tree."""
    notices: tuple[str, ...] = ()


class Conflict(HiveError):
    def __init__(self, files: Sequence[str], hint: str = "") -> None:
        super().__init__(f"nothing was applied, because of conflicts in {some(files, 50)}", hint, 1)
        self.files = tuple(files)


class Checkout(NamedTuple):
    head: str
    staged: str
    working: str
    """A commit and two trees."""


def apply(project: TaskProject, name: str, *, squash: bool = False) -> Applied:
    repository, folder = project.repository, project.store.folder(name)
    project.store.get(name)
    with folder.hold() as task, locked(project.store.path / ".applying"), scratch_folder(folder.path) as scratch:
        task = settled(project, task)
        tip = _tip(repository, task)
        if repository.tree_of(tip) == repository.tree_of(task.start):
            return Applied("", (), (f"task {name} changed nothing",))
        _refuse_unfinished_work(repository)
        working = capture(project, project.settings(task.job.flags), scratch)
        staged = with_copied_index(repository, scratch / "staged-index").text("write-tree")
        before = Checkout(repository.commit_of("HEAD"), staged, working.tree)
        try:
            after, notices = _plan(repository, task, tip, before, squash=squash)
        except Conflict as conflict:
            hint = f"Merge {task.branch} by hand, or change your side of these files and apply again."
            raise Conflict(conflict.files, hint) from None
        _refuse_to_overwrite(repository, before.working, after.working)
        _carry_out(repository, working, before, after, name)
        folder.save(task._replace(applied=task.result))
    if after == before:
        notices.append(f"the work of task {name} is already here")
    if task.state != "done" or task.leftovers:
        notices.append("; ".join((f"the task's state is {task.state}", *task.notes)))
    files = repository.changed_paths(before.working, after.working)
    notices += review_warnings(project, before.working, after.working)
    return Applied(after.head if after.head != before.head else "", tuple(files), tuple(notices))


def _tip(repository: Repository, task: Task) -> str:
    """Commits that the user has added to the branch come along."""
    result, branch = task.result or task.start, repository.commit_of(f"refs/heads/{task.branch}")
    return branch if branch and task.result and repository.contains(branch, result) else result


def _refuse_unfinished_work(repository: Repository) -> None:
    own = repository.path("HEAD").parent
    for marker, what in UNFINISHED.items():
        if (own / marker).exists():
            raise HiveError(f"a {what} is in progress here", "Finish or abort it first.", 1)
    if unmerged := {entry.partition("\t")[2] for entry in repository.fields("ls-files", "-z", "--unmerged")}:
        raise HiveError(f"there are unresolved conflicts in {some(sorted(unmerged))}", "Resolve them first.", 1)
    if not repository.commit_of("HEAD"):
        raise HiveError("this branch has no commit yet", "Switch to the branch that should get the work.", 1)


def _plan(repository: Repository, task: Task, tip: str, now: Checkout, *, squash: bool) -> tuple[Checkout, list[str]]:
    if repository.contains(now.head, tip):
        return now, []
    since = _unapplied_since(repository, task, now.working)
    message = f"{task.job.title}\n\nFrom hive task {task.name} ({task.job.agent}).\n"
    if since == task.base or repository.contains(now.head, since):
        tree = _merge_commits(repository, now.head, tip)
        if squash or repository.contains(tip, now.head):
            head = _commit_if_changed(repository, tree, now.head, message) if squash else tip
        else:
            head = repository.commit(tree, (now.head, tip), f"Merge branch '{task.branch}'\n\n{task.job.title}\n")
        staged, working = (_merge(repository, now.head, side, tree) for side in (now.staged, now.working))
        return Checkout(head, staged, working), []

    # A merge would commit the uncommitted work that the task started from, or repeat what is already applied.
    working = _merge(repository, since, now.working, tip)
    try:
        tree = _merge(repository, since, now.head, tip)
        staged = _merge(repository, now.head, now.staged, tree)
    except Conflict as overlap:
        notice = f"nothing was committed, as the work builds on your uncommitted changes to {some(overlap.files)}"
        return now._replace(working=working), [notice] if working != now.working else []
    head = "" if squash else _replay(repository, since, tip, now.head, tree)
    return Checkout(head or _commit_if_changed(repository, tree, now.head, message), staged, working), []


def _unapplied_since(repository: Repository, task: Task, working: str) -> str:
    """An earlier result that was applied counts only while its changes are still there."""
    if task.applied in ("", task.result):
        return task.start
    try:
        return task.applied if _merge(repository, task.start, working, task.applied) == working else task.start
    except Conflict:
        return task.applied  # The user has edited them since.


def _replay(repository: Repository, since: str, tip: str, head: str, goal: str) -> str:
    """Copy the task's own commits onto `head`. Returns "" where that does not lead to the tree `goal`."""
    form = "--format=%H%x00%an%x00%ae%x00%aI%x00%B%x00"
    fields = repository.fields("rev-list", "--reverse", "--first-parent", "--no-commit-header", form, f"{since}..{tip}")
    for commit, name, email, date, message in zip(*[iter(fields)] * 5, strict=True):
        try:
            tree = _merge(repository, since, head, commit.strip())
        except Conflict:
            return ""
        author = {"GIT_AUTHOR_NAME": name, "GIT_AUTHOR_EMAIL": email, "GIT_AUTHOR_DATE": date} if name else {}
        head, since = _commit_if_changed(repository, tree, head, message, **author), commit.strip()
    return head if repository.tree_of(head) == goal else ""


def _commit_if_changed(repository: Repository, tree: str, parent: str, message: str, **author: str) -> str:
    return parent if tree == repository.tree_of(parent) else repository.commit(tree, [parent], message, **author)


def _merge(repository: Repository, base: str, ours: str, theirs: str) -> str:
    """The tree that has both sides' changes to `base`. Each is a tree or a commit."""
    base, ours, theirs = repository.text("rev-parse", *(f"{side}^{{tree}}" for side in (base, ours, theirs))).split()
    if base in (ours, theirs) or ours == theirs:
        return theirs if base == ours else ours
    # Before 2.40 `merge-tree` takes no base, so the sides get a history that has this one.
    root = repository.commit(base, (), "base\n")
    return _merge_commits(repository, *(repository.commit(side, [root], "side\n") for side in (ours, theirs)))


def _merge_commits(repository: Repository, ours: str, theirs: str) -> str:
    done = repository.disarmed.attempt("merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", ours, theirs)
    tree, *files = os.fsdecode(done.stdout).rstrip("\0").split("\0")
    if done.ok:
        return tree
    if done.status == 1 and tree:
        raise Conflict(files or ["a renamed folder"])
    if "usage:" in done.complaint or "--write-tree" in done.complaint:
        raise HiveError("`hive task apply` needs git 2.38 or later", "Upgrade git, or merge the branch by hand.")
    raise git_failure("merge-tree", done.complaint)


def _refuse_to_overwrite(repository: Repository, old: str, new: str) -> None:
    """git takes ignored files for expendable, and a secret that is kept out of the trees is often one of those."""
    top = repository.folder
    added, removed = (repository.changed_paths(old, new, f"--diff-filter={kind}") for kind in "AD")
    going = {top / path for path in removed}

    def is_in_the_way(path: Path) -> bool:
        for parent in reversed(path.relative_to(top).parents[:-1]):
            if (top / parent).is_symlink() or (top / parent).is_file():
                return top / parent not in going
        if path.is_symlink() or not path.is_dir():
            return os.path.lexists(path)
        return any(inner not in going for inner in path.rglob("*") if inner.is_symlink() or not inner.is_dir())

    if blocked := [path for path in added if is_in_the_way(top / path)]:
        raise Conflict(blocked, "The task adds these, and you have files there that git does not track. Move them.")
    if filtered := repository.unusable_without_filter(repository.changed_paths(old, new)):
        raise Conflict(filtered, "They need a git filter that hive does not run. Merge the branch by hand.")


def _carry_out(repository: Repository, working: Capture, before: Checkout, after: Checkout, name: str) -> None:
    """Each step refuses if the user has changed its part meanwhile, and the steps before it are then taken back."""
    reason = f"hive task apply {name}"

    def move_index(old: Checkout, new: Checkout) -> None:
        if old.staged != new.staged:
            repository.disarmed.output("read-tree", "-m", "-i", old.staged, new.staged)

    def move_head(old: Checkout, new: Checkout) -> None:
        if old.head != new.head:
            repository.output("update-ref", "-m", reason, "HEAD", new.head, old.head)

    def move_files(old: Checkout, new: Checkout) -> None:
        done = working.git.attempt("read-tree", "-m", "-u", old.working, new.working)
        if not done.ok:
            hint = f"Some files may have changed. `git restore --source={old.working[:12]} PATH` puts one back."
            raise HiveError(git_failure("read-tree", done.complaint).message, hint)

    working.git.output("read-tree", "--dry-run", "-m", "-u", before.working, after.working)
    with ExitStack() as undo:
        for move in (move_index, move_head, move_files):
            move(before, after)
            undo.callback(move, after, before)
        undo.pop_all()
    if after.head != before.head:
        repository.attempt("update-ref", "ORIG_HEAD", before.head)
        repository.disarmed.attempt("update-index", "-q", "--ignore-submodules", "--refresh")
