"""What a task is asked to do, and what is known about it."""

import time
from pathlib import Path
from typing import Any, Literal, NamedTuple

State = Literal["queued", "running", "done", "failed", "stopped", "interrupted"]
Step = Literal["work", "check", "collect"]
Flag = tuple[str, str, str]
"""A flag's name, its option's key and its value, as `with_flags` takes them."""

BRANCH_PREFIX = "hive/"


class Job(NamedTuple):
    """One agent's assignment. It is stored, so it holds no secret."""

    agent: str
    prompt: str | None = None
    command: str | None = None
    name: str = ""
    base: str = ""
    """Where to start. Without one, the working tree as it is now."""
    check: str = ""
    attempts: int = 0
    """How often the agent may run until the check passes. 0 stands for the default."""
    model: str = ""
    args: tuple[str, ...] = ()
    flags: tuple[Flag, ...] = ()
    ssh_agent: bool = False
    allow_root: bool = False

    @property
    def text(self) -> str:
        return self.prompt or self.command or ""

    @property
    def title(self) -> str:
        line = " ".join(self.text.strip().partition("\n")[0].split())
        return line if len(line) <= 72 else line[:69] + "..."


class Task(NamedTuple):
    name: str
    id: str
    project: Path
    job: Job
    base: str
    """The commit that the task builds on."""
    start: str
    """`base`, or a commit on top of it with the user's uncommitted work. Changes count from here."""
    created: float
    host_variables: tuple[str, ...] = ()
    given_variables: tuple[str, ...] = ()
    """The names from `--env`: those passed on from the host, and those given a value."""

    state: State = "queued"
    reason: str = ""
    step: Step = "work"
    """Where `continue` picks up."""
    instruction: str = ""
    """The newest prompt or command."""
    queue: str = ""
    """A file that is locked while the process that holds the queued task lives."""
    ticket: str = ""
    """Tells this place in the queue from an earlier one of the same task."""
    status: int | None = None
    """How the agent or command last exited."""
    attempt: int = 0
    check: Literal["", "passed", "failed"] = ""
    started: float = 0
    earlier_seconds: float = 0
    """The time that it has run, without the round that is under way."""
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    """In US dollars."""

    uncollected: bool = False
    """Whether the clone may hold work that `result` does not."""
    result: str = ""
    """The commit with all of the work. It descends from `start` and from every earlier result."""
    published: str = ""
    """Where hive last put the branch."""
    applied: str = ""
    files_changed: int = 0
    lines_added: int = 0
    lines_removed: int = 0
    leftovers: tuple[str, ...] = ()
    """A line for each piece of work that is not part of `result`."""

    @property
    def branch(self) -> str:
        return BRANCH_PREFIX + self.name

    @property
    def pin(self) -> str:
        """hive's own ref to the newest commit, which keeps `git gc` away whatever becomes of the branch."""
        return f"refs/hive/tasks/{self.id}"

    @property
    def is_active(self) -> bool:
        return self.state in ("queued", "running")

    @property
    def is_on_branch(self) -> bool:
        return bool(self.result) and self.result == self.published and not self.uncollected

    @property
    def is_applied(self) -> bool:
        return bool(self.applied) and self.applied == self.result and not self.uncollected

    @property
    def seconds(self) -> float:
        return self.earlier_seconds + (time.time() - self.started if self.state == "running" else 0)

    @property
    def notes(self) -> list[str]:
        """What a user should know beyond the state."""
        lines = [*filter(None, [self.reason]), *self.leftovers]
        if self.result != self.published:
            lines.append(
                f"{self.branch} was moved or is checked out, so hive left it; the work is commit {self.result[:12]}"
            )
        return lines

    def to_record(self) -> dict[str, Any]:
        return {**self._asdict(), "project": str(self.project), "job": self.job._asdict()}

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "Task":
        task = cls(**_fields(record, cls._fields))
        return task._replace(project=Path(record["project"]), job=Job(**_fields(record["job"], Job._fields)))


def _fields(record: dict[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    return {name: _frozen(record[name]) for name in names if name in record}


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value
