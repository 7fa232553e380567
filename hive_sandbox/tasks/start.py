"""Puts tasks in the queue: new ones, and old ones that go on."""

import os
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

from hive_sandbox.errors import USAGE, HiveError
from hive_sandbox.host import facts
from hive_sandbox.host.files import locked, remove_tree
from hive_sandbox.host.process import python_argv
from hive_sandbox.launcher.prepare import Host, prepare, refuse_idle_limits, refuse_rootful
from hive_sandbox.plan.request import find_agent
from hive_sandbox.settings.model import Settings
from hive_sandbox.tasks.capture import capture, scratch_folder
from hive_sandbox.tasks.jobs import agents_of, check_text, checked, name_jobs
from hive_sandbox.tasks.model import BRANCH_PREFIX, Flag, Job, Task
from hive_sandbox.tasks.orders import Orders, agent_request
from hive_sandbox.tasks.project import TaskProject
from hive_sandbox.tasks.queue import Entry, Submission, submission
from hive_sandbox.tasks.store import TaskStore
from hive_sandbox.text import Notify, silent
from hive_sandbox.workspace.git_folders import find_roots, git_folder_of, is_worktree_record, worktree_of
from hive_sandbox.workspace.host_git import HostGit

SUPERVISOR = "hive_sandbox.tasks.supervisor"


class Admission:
    """Refuses now what would fail later, looking only once at each kind of task."""

    def __init__(self, project: TaskProject, notify: Notify) -> None:
        self.project, self.notify, self.host = project, notify, Host.of(project.env)
        self._packed: dict[object, bytes] = {}
        self._settings: dict[tuple[Flag, ...], Settings] = {}

    def settings(self, job: Job) -> Settings:
        if job.flags not in self._settings:
            self._settings[job.flags] = self.project.settings(job.flags)
            for line in self._settings[job.flags].notices:
                self.notify(line)
        return self._settings[job.flags]

    def admit(self, task: Task, orders: Orders) -> bytes:
        """Returns the orders, packed."""
        job = task.job._replace(name="", prompt=task.job.prompt and "?", command=None, base="", check="")
        kind = (job, task.step, tuple(orders.variables.items()), orders.is_picked_up)
        if kind not in self._packed:
            request = agent_request(task, self.project.store.folder(task.name), orders)
            no_login = prepare(request, orders.settings, self.host).home.no_login
            if no_login and request.prompt is not None and task.step == "work":
                raise no_login
            if not self.host.podman.remote:
                refuse_rootful(request, self.host.podman)
                refuse_idle_limits(orders.settings, self.host.podman)
            self._packed[kind] = orders.packed()
        return self._packed[kind]

    def enqueue(self, task: Task, orders: bytes, limit: int, pending: Submission) -> Task:
        folder = self.project.store.folder(task.name)
        task = folder.save(task._replace(state="queued", reason="", queue=pending.queue, ticket=os.urandom(8).hex()))
        folder.stop_request.unlink(missing_ok=True)
        limit = limit or self.settings(task.job).task_concurrency
        pending.entries.append(Entry(folder.path, task.ticket, limit, python_argv(SUPERVISOR), self.host.env, orders))
        return task


def start_tasks(
    project: TaskProject, jobs: Sequence[Job], variables: Mapping[str, str], *, limit: int = 0, notify: Notify = silent
) -> list[Task]:
    """Queue all of the jobs or none. `limit` takes the place of `tasks.concurrency`."""
    repository, store, admission = project.repository, project.store, Admission(project, notify)
    jobs = [checked(job) for job in jobs]
    for job in jobs:
        for agent in agents_of(job):
            find_agent(agent, admission.settings(job))
    _require_safe_source(project)
    from_host = tuple(name for name, value in variables.items() if project.env.get(name) == value)
    given = tuple(name for name in variables if name not in from_host)

    with locked(store.path / ".starting"):
        jobs = name_jobs(jobs, _taken_names(store), _task_branches(project))
        origins: dict[object, tuple[str, str]] = {}
        admitted, now = [], time.time()
        for index, job in enumerate(jobs):
            settings = admission.settings(job)
            # Apart by a microsecond, they list in the order given.
            task = Task(job.name, os.urandom(8).hex(), project.path, job, "", "", now + index / 1e6, from_host, given)
            task = task._replace(instruction=job.text)
            orders = admission.admit(task, Orders(settings, dict(variables)))
            if (origin := (job.base, settings.hide, settings.reveal)) not in origins:
                origins[origin] = _find_origin(project, job.base, settings, notify)
            admitted.append((task._replace(base=origins[origin][0], start=origins[origin][1]), orders))
        try:
            with submission(project.folders, project.env) as pending:
                repository.update_refs(f"create {task.pin} {task.start}" for task, _ in admitted)
                return [admission.enqueue(task, orders, limit, pending) for task, orders in admitted]
        except BaseException:
            for task, _ in admitted:
                remove_tree(store.folder(task.name).path)
            with suppress(HiveError):
                repository.update_refs(f"delete {task.pin}" for task, _ in admitted)
            raise


def _require_safe_source(project: TaskProject) -> None:
    policy = facts.with_agent_secrets(
        facts.path_policy(project.env, project.folders), project.settings(), project.folders
    )
    hint = "Start the task in a project that is a repository of its own."
    policy.require(project.path, "to clone this repository", hint)
    policy.require(project.repository.path("objects").resolve(), "to clone this repository", hint)
    # A `.git` file that a sandbox wrote could name any other repository of the user's.
    top = str(project.path)
    record, (_, doubt) = git_folder_of(f"{top}/.git"), find_roots(top, policy, HostGit(project.env, top))
    if doubt and not (is_worktree_record(record) and worktree_of(record) == top):
        raise HiveError(f"refusing to clone this repository: {doubt.partition(': ')[2]}", hint)


def _taken_names(store: TaskStore) -> list[str]:
    """A start that was killed may have left a folder with nothing in it, which does not count."""
    folders = {name: store.folder(name) for name in store.names()}
    return [name for name, folder in folders.items() if folder.record.exists() or folder.clone.exists()]


def _task_branches(project: TaskProject) -> list[str]:
    top = "refs/heads/" + BRANCH_PREFIX.rstrip("/")
    refs = project.repository.text("for-each-ref", "--format=%(refname)", top).split()
    if top in refs:
        raise HiveError("a branch named `hive` leaves no room for hive/NAME", "Rename it: `git branch -m hive OTHER`.")
    return [ref.removeprefix(f"{top}/") for ref in refs]


def _find_origin(project: TaskProject, revision: str, settings: Settings, notify: Notify) -> tuple[str, str]:
    """Returns a task's `base` and `start`."""
    repository = project.repository
    base = "" if "\0" in revision else repository.commit_of(revision or "HEAD")
    if not base and revision:
        raise HiveError(f"unknown base {revision[:200]}", "Name a branch, tag or commit of this repository.", USAGE)
    if not base:
        raise HiveError("this repository has no commit yet", "Make one, such as with `git commit --allow-empty`.")
    if (project.path / ".gitmodules").exists():
        notify("submodules start empty in a task's clone, as after `git clone`")
    if revision:
        return base, base
    with scratch_folder(project.store.path) as scratch:
        tree, _, notices = capture(project, settings, scratch)
    for line in notices:
        notify(line)
    if tree == repository.tree_of(base):
        return base, base
    return base, repository.commit(tree, [base], "Uncommitted work at the start of a hive task\n")


def resume_orders(task: Task, settings: Settings, given: Mapping[str, str], env: Mapping[str, str]) -> Orders:
    variables = {name: env[name] for name in task.host_variables if name in env} | dict(given)
    if missing := [name for name in (*task.host_variables, *task.given_variables) if name not in variables]:
        flags = " ".join(f"--env {name}=VALUE" for name in missing)
        problem = f"task {task.name} needs {', '.join(missing)} again, since hive stores no values"
        raise HiveError(problem, f"Add {flags}.", USAGE)
    return Orders(settings, variables)


def resume_tasks(
    project: TaskProject,
    names: Sequence[str],
    text: str | None,
    variables: Mapping[str, str],
    *,
    limit: int = 0,
    notify: Notify = silent,
) -> list[Task]:
    """Give tasks one more prompt or command. With none, each picks up where it was cut short."""
    admission, resumed = Admission(project, notify), []
    for name in names:
        project.store.get(name)
        with project.store.folder(name).hold() as task:
            orders = resume_orders(task, admission.settings(task.job), variables, project.env)
            if text is not None:
                check_text(text, "command" if task.job.prompt is None else "prompt")
                task = task._replace(instruction=text, step="work", attempt=0, check="")
            elif task.state == "done":
                hint = f'Say what comes next: hive task continue {name} "MORE". At a terminal, no text opens the REPL.'
                raise HiveError(f"task {name} is done, so there is nothing to pick up", hint, USAGE)
            elif task.state == "failed" and task.step == "collect":
                task = task._replace(step="check" if task.job.prompt else "work", attempt=0, check="")
            elif task.step == "work":
                orders = orders._replace(is_picked_up=task.attempt > 0)
                task = task._replace(attempt=0, check="")
            packed = admission.admit(task, orders)
            with submission(project.folders, project.env) as pending:
                resumed.append(admission.enqueue(task, packed, limit, pending))
    return resumed
