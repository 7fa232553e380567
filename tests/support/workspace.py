"""Drives the workspace's side of a run with no container, and compares trees."""

import fcntl
import os
import stat
from contextlib import contextmanager

from hive_sandbox.host.facts import path_policy
from hive_sandbox.host.files import remove_tree
from hive_sandbox.plan.request import Request
from hive_sandbox.settings.model import Settings
from hive_sandbox.workspace.guard import WorkspaceGuard


def look(user, project=None, **settings):
    folders = user.folders
    return WorkspaceGuard(
        Request("claude", project or user.project, command="test"),
        settings=Settings(**settings),
        folders=folders,
        env=user.env,
        policy=path_policy(user.env, folders),
        run_folder=folders.runs / os.urandom(6).hex(),
    )


def mounts(guard):
    return {mount.target: mount for mount in guard.additions.mounts}


class Run:
    def __init__(self, guard):
        self.guard, self.id = guard, guard._run.id
        self.report, self.said = None, []


@contextmanager
def run(user, project=None, **settings):
    """What the block does counts as the sandbox's work. No mount holds it back."""
    made = Run(look(user, project, **settings))
    folder = user.folders.runs / made.id
    folder.mkdir(0o700, parents=True)
    lock = os.open(folder, os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_EX)
    try:
        made.guard.arm(made.said.append)
        made.guard.snapshot(made.said.append)
        made.guard.started()
        yield made
        made.report = made.guard.finish(0)
    finally:
        made.guard.close()
        os.close(lock)
        remove_tree(folder)


def picture(root):
    """Every path's mode and content. What its owner cannot read is opened up for a moment."""
    found = {}

    def visit(path):
        mode = path.lstat().st_mode
        is_locked = not stat.S_ISLNK(mode) and mode & 0o500 != 0o500 and (stat.S_ISDIR(mode) or not mode & 0o400)
        if is_locked:
            path.chmod(0o700)
        content = os.readlink(path) if stat.S_ISLNK(mode) else path.read_bytes() if stat.S_ISREG(mode) else None
        found[str(path.relative_to(root))] = (oct(mode), content)
        for child in list(path.iterdir()) if stat.S_ISDIR(mode) else ():
            visit(child)
        if is_locked:
            path.chmod(stat.S_IMODE(mode))

    visit(root)
    return found


def shell(user, script, cwd=None):
    return user.call(["bash", "-ec", script], cwd=cwd).stdout


def use_git(user, marker, *folders):
    """Do in each folder what a person would do next, and check that nothing touched the marker."""
    for folder in folders:
        for command in (["status"], ["commit", "--allow-empty", "-m", "Next"], ["rebase", "--continue"]):
            user.call(["git", *command], cwd=user.project / folder, status=None, env={"GIT_EDITOR": "true"})
    assert not marker.exists()
