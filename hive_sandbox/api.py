"""The Python API. It prints nothing, installs no signal handler, and may be used from several threads at once."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from hive_sandbox.engine.streams import Sink, Streams
from hive_sandbox.errors import USAGE, HiveError
from hive_sandbox.host.files import explain
from hive_sandbox.host.project_trust import effective_settings
from hive_sandbox.host.search_paths import safe_environment
from hive_sandbox.launcher.launch import launch
from hive_sandbox.launcher.leftovers import sweep
from hive_sandbox.launcher.prepare import Host
from hive_sandbox.plan.request import Request
from hive_sandbox.settings.folders import Folders
from hive_sandbox.settings.load import token_flags, with_flags
from hive_sandbox.settings.model import Settings
from hive_sandbox.tasks import apply, manage
from hive_sandbox.tasks.apply import Applied, Conflict
from hive_sandbox.tasks.log import read_log
from hive_sandbox.tasks.model import Flag, Job, Task
from hive_sandbox.tasks.project import TaskProject
from hive_sandbox.tasks.start import resume_tasks, start_tasks
from hive_sandbox.text import Notify, silent
from hive_sandbox.workspace.recovery import recover

__all__ = ["Applied", "Changes", "Conflict", "HiveError", "Options", "Project", "Result", "Task"]

OPTION_KEYS = {
    "egress": "egress.mode",
    "allow": "egress.allow",
    "host_ports": "hostPorts",
    "mounts": "mounts",
    "reveal": "workspace.reveal",
    "timeout": "limits.timeout",
    "memory": "limits.memory",
    "cpus": "limits.cpus",
}


@dataclass(frozen=True, kw_only=True)
class Options:
    """What a sandbox gets. Each field is the flag of that name, laid over the user's and the project's settings."""

    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    model: str = ""
    args: Sequence[str] = ()
    egress: str | None = None
    allow: Sequence[str] = ()
    host_ports: Sequence[int] = ()
    mounts: Sequence[str] = ()
    reveal: Sequence[str] = ()
    timeout: float | None = None
    memory: str | None = None
    cpus: float | None = None
    gh_token: bool = False
    ssh_agent: bool = False
    allow_root: bool = False


@dataclass(frozen=True)
class Changes:
    """What a run did to the workspace, by relative path."""

    added: tuple[str, ...] = ()
    modified: tuple[str, ...] = ()
    deleted: tuple[str, ...] = ()
    commits: int = 0
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class Result:
    run_id: str
    status: int
    stdout: bytes
    stderr: bytes
    changes: Changes
    reason: str
    """Why the run ended, when the status alone does not say."""
    blocked: tuple[str, ...]
    """Hosts that the gateway refused."""

    @property
    def ok(self) -> bool:
        return self.status == 0

    @property
    def text(self) -> str:
        return self.stdout.decode(errors="replace")


class Project:
    """A folder to run sandboxes and tasks in. `notify` receives the status lines that the command would print."""

    def __init__(self, path: str | os.PathLike[str] = ".", *, notify: Notify = silent) -> None:
        self.path = Path(os.path.realpath(path))
        self._env = safe_environment(dict(os.environ), self.path, Folders.locate(os.environ).user_home)
        self._notify = notify
        if not self.path.is_dir():
            raise HiveError(f"{self.path} is not a folder", "Name the project's folder.", USAGE)

    def run(
        self,
        agent: str,
        *,
        prompt: str | None = None,
        command: str | None = None,
        stdin: bytes = b"",
        resume: bool = False,
        read_only: bool = False,
        snapshot: bool = True,
        options: Options | None = None,
        on_stdout: Sink | None = None,
        on_stderr: Sink | None = None,
    ) -> Result:
        """Run a prompt or a command in this folder, to its end. Output that goes to a callback is not kept."""
        if (prompt is None) == (command is None):
            raise HiveError("a run needs either a prompt or a command", "Pass one of the two.", USAGE)
        options, stdout, stderr = options or Options(), bytearray(), bytearray()
        request = Request(
            agent,
            self.path,
            command=command,
            prompt=prompt,
            args=_several(options.args),
            resume=resume,
            model=options.model,
            env=dict(options.env),
            ssh_agent=options.ssh_agent,
            allow_root=options.allow_root,
        )
        faults: list[Exception] = []
        sinks = (_guarded(sink, faults) for sink in (on_stdout or stdout.extend, on_stderr or stderr.extend))
        with _explained():
            host = Host.of(self._env)
            sweep(host.podman, host.folders)
            recover(host.folders, self._notify)
            settings = effective_settings(self._env, host.folders, self.path)
            settings = with_flags(settings, host.folders, _flags(options, settings))
            settings = settings._replace(
                read_only=read_only or settings.read_only, snapshot=snapshot and settings.snapshot
            )
            outcome = launch(request, settings, host, Streams(stdin, *sinks), notify=self._notify)
        if faults:
            raise faults[0]
        changes = Changes()
        if report := outcome.changes:
            paths = tuple(report.added), tuple(report.modified), tuple(report.deleted)
            changes = Changes(*paths, report.commits, tuple(report.warnings()))
        output = bytes(stdout), bytes(stderr)
        return Result(outcome.run_id, outcome.status, *output, changes, outcome.reason, outcome.blocked)

    def start(
        self,
        agent: str,
        *,
        prompt: str | None = None,
        command: str | None = None,
        name: str = "",
        base: str = "",
        check: str = "",
        attempts: int = 0,
        jobs: int = 0,
        options: Options | None = None,
    ) -> Task:
        """Queue a task, and return at once. It outlives this program."""
        if "," in agent:
            raise HiveError("`start` takes one agent", "Call it once for each.", USAGE)
        options = options or Options()
        with self._tasks() as project:
            job = Job(agent, prompt, command, name, base, check, attempts, options.model, _several(options.args))
            flags = _flags(options, project.settings())
            job = job._replace(flags=flags, ssh_agent=options.ssh_agent, allow_root=options.allow_root)
            return start_tasks(project, [job], options.env, limit=jobs, notify=self._notify)[0]

    def tasks(self) -> list[Task]:
        with self._tasks() as project:
            return project.store.all(self._notify)

    def task(self, task: Task | str) -> Task:
        """The task as it is now. A `Task` is a snapshot, and never changes."""
        with self._tasks() as project:
            return project.store.get(_name(task))

    def wait(self, *tasks: Task | str, timeout: float | None = None) -> list[Task]:
        with self._tasks() as project:
            return manage.wait(project, list(map(_name, tasks)), timeout)

    def log(self, task: Task | str) -> str:
        with self._tasks() as project:
            return "".join(read_log(project.store, _name(task)))

    def diff(self, task: Task | str) -> bytes:
        with self._tasks() as project:
            return manage.diff(project, *manage.work_so_far(project, _name(task)))

    def stop(self, task: Task | str) -> Task:
        with self._tasks() as project:
            return manage.stop(project, [_name(task)])[0]

    def resume(self, task: Task | str, more: str | None = None, *, env: Mapping[str, str] | None = None) -> Task:
        """Queue the task again, with one more prompt or command, or else to pick up where it was cut short."""
        with self._tasks() as project:
            return resume_tasks(project, [_name(task)], more, env or {}, notify=self._notify)[0]

    def apply(self, task: Task | str, *, squash: bool = False) -> Applied:
        """Raises `Conflict`, with nothing changed, if the work does not merge."""
        with self._tasks() as project:
            return apply.apply(project, _name(task), squash=squash)

    def remove(self, task: Task | str, *, force: bool = False) -> None:
        with self._tasks() as project:
            for line in manage.remove(project, _name(task), force=force):
                self._notify(line)

    @contextmanager
    def _tasks(self) -> Iterator[TaskProject]:
        with _explained():
            yield TaskProject(self.path, self._env)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise explain(error) from error


def _guarded(sink: Sink, faults: list[Exception]) -> Callable[[bytes], None]:
    """A callback runs in a relay thread. Its exception ends the run, and is raised in the caller's thread."""

    def deliver(data: bytes) -> None:
        try:
            sink(data)
        except Exception as error:
            faults.append(error)
            raise BrokenPipeError from error

    return deliver


def _flags(options: Options, settings: Settings) -> tuple[Flag, ...]:
    flags = [(name, key, value) for name, key in OPTION_KEYS.items() for value in _several(getattr(options, name))]
    return (*flags, *token_flags(settings, wanted=options.gh_token))


def _several(value: object) -> tuple[str, ...]:
    """A lone value counts as a list of one, so that a string is never taken apart."""
    if isinstance(value, Iterable) and not isinstance(value, str):
        return tuple(map(str, value))
    return () if value is None else (str(value),)


def _name(task: Task | str) -> str:
    return task if isinstance(task, str) else task.name
