"""Waiting for tasks, reading what they did, stopping and removing them."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from hive_sandbox.engine.containers import list_containers, stop_container
from hive_sandbox.errors import TIMED_OUT, HiveError
from hive_sandbox.host.files import remove_tree
from hive_sandbox.launcher.prepare import Host
from hive_sandbox.tasks.collect import collect, export, remove_strays
from hive_sandbox.tasks.model import Task
from hive_sandbox.tasks.project import TaskProject
from hive_sandbox.tasks.store import POLL_SECONDS, Busy
from hive_sandbox.text import some
from hive_sandbox.workspace.autorun import runs_on_host
from hive_sandbox.workspace.report import Report

STOP_PATIENCE_SECONDS = 3


def wait(project: TaskProject, names: Sequence[str], timeout: float | None = None) -> list[Task]:
    deadline = None if timeout is None else time.monotonic() + timeout
    tasks = [project.store.get(name) for name in names]
    for index, name in enumerate(names):
        while (task := project.store.get(name)).is_active:
            if deadline is not None and time.monotonic() >= deadline:
                raise HiveError(f"task {name} is still {task.state} after {timeout:g} s", "It goes on.", TIMED_OUT)
            time.sleep(POLL_SECONDS)
        tasks[index] = task
    return tasks


def stop(project: TaskProject, names: Sequence[str]) -> list[Task]:
    """Returns once their work so far is on their branches."""
    # The queued ones go first, or they would start in the slots that the others free.
    for task in sorted(map(project.store.get, names), key=lambda task: task.state != "queued"):
        folder = project.store.folder(task.name)
        if task.is_active:
            folder.stop_request.touch()
        if task.state == "queued":
            with suppress(Busy), folder.hold(even_queued=True) as held:
                if held.state == "queued":
                    folder.save(held._replace(state="stopped"))
    with suppress(HiveError):
        return wait(project, names, STOP_PATIENCE_SECONDS)
    # A REPL is not its supervisor's to stop. The sandbox that collects the work has no label, and is spared.
    podman = Host.of(project.env).podman
    for container in list_containers(podman):
        if container.project == project.path and container.task in names:
            stop_container(podman, container)
    return wait(project, names)


def settled(project: TaskProject, task: Task) -> Task:
    """The task, which the caller holds, with whatever an interruption left in its clone collected."""
    folder = project.store.folder(task.name)
    if not (task.uncollected and folder.clone.exists()):
        return task
    host = Host.of(project.env)
    remove_strays(task, host)
    return folder.save(collect(project.repository, task, folder, project.settings(), host))


def work_so_far(project: TaskProject, name: str) -> tuple[str, str]:
    """Two trees or commits, whose difference is the task's own work. It may be running."""
    task, folder = project.store.get(name), project.store.folder(name)
    if task.uncollected and not task.is_active:
        with folder.hold() as task:
            task = settled(project, task)
    elif task.uncollected:
        return task.start, export(project.repository, task, folder, project.settings(), Host.of(project.env)).tree
    return task.start, task.result or task.start


def diff(project: TaskProject, old: str, new: str, *, stat: bool = False) -> bytes:
    form = ("--stat=100", "--summary") if stat else ("--patch", "--binary")
    return project.repository.output("diff-tree", "-r", "-M", "--no-ext-diff", "--no-textconv", *form, old, new)


def review_warnings(project: TaskProject, old: str, new: str) -> list[str]:
    """Points out the changes that a tool on the host would act on by itself."""

    def contents(path: str) -> tuple[bytes, bytes]:
        before, after = (project.repository.attempt("cat-file", "blob", f"{side}:{path}").stdout for side in (old, new))
        return before, after

    fields = project.repository.fields("diff-tree", "-r", "-z", "--raw", "--diff-filter=d", old, new)
    found = [
        path
        for change, path in zip(fields[::2], fields[1::2], strict=True)
        if runs_on_host(path, is_link=change.split()[1] == "120000", contents=partial(contents, path))
    ]
    return Report(runs_on_host=found).warnings()


def remove(project: TaskProject, name: str, *, force: bool = False) -> list[str]:
    """Remove a task with its clone, log and branch. Returns notices."""
    repository, folder = project.repository, project.store.folder(name)
    if project.store.get(name).is_active and force:
        stop(project, [name])
    with folder.hold() as task:
        if not force:
            task = settled(project, task)
            _refuse_to_drop_work(project, task)
        elif task.uncollected:
            remove_strays(task, Host.of(project.env))
        ref, notices = f"refs/heads/{task.branch}", []
        pins = repository.text("for-each-ref", "--format=delete %(refname)", f"{task.pin}*").splitlines()
        tip = repository.commit_of(ref)
        if tip and tip == task.published and not repository.is_checked_out(task.branch):
            pins.append(f"delete {ref} {tip}")
        elif tip:
            notices.append(f"kept the branch {task.branch}, as you moved it or checked it out")
        # The clone goes first, since on a full disk git has no room even to delete a ref.
        if force:
            remove_tree(folder.clone)
        repository.update_refs(pins)
        trash = folder.path.rename(folder.path.with_name(f".removed-{os.urandom(6).hex()}"))
    for path in (trash, *project.store.path.glob(".removed-*")):
        remove_tree(path)
    return notices


def _refuse_to_drop_work(project: TaskProject, task: Task) -> None:
    repository = project.repository
    hint = f"See it with `hive task diff {task.name}`, take it with `hive task apply {task.name}`, or add --force."
    if task.files_changed and task.result != task.applied:
        holders = repository.text(
            "for-each-ref", "--format=%(refname)", "--contains", task.result, "refs/heads"
        ).split()
        own = f"refs/heads/{task.branch}"
        if holders == [] or (holders == [own] and repository.commit_of(own) == task.published):
            raise HiveError(f"task {task.name} has work that is not applied", hint, 1)
    if task.leftovers:
        problem = f"task {task.name} has work beside its branch: {some(task.leftovers, 3)}"
        raise HiveError(problem, "Save what you need, then add --force.", 1)
