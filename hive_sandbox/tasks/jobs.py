"""Checks jobs, and names them."""

import re
from collections.abc import Iterator, Sequence
from itertools import count

from hive_sandbox.errors import USAGE, HiveError
from hive_sandbox.tasks.model import BRANCH_PREFIX, Job
from hive_sandbox.tasks.store import is_name

DEFAULT_ATTEMPTS = 3
MAX_TEXT_BYTES = 45_000
"""Two prompts and a check's output must fit in one argument."""


def check_text(text: str, what: str) -> None:
    if not text.strip():
        raise HiveError(f"the {what} is empty", "Give it some text.", USAGE)
    if text == "-":
        raise HiveError(f"the {what} is only a dash", "Give it some text.", USAGE)
    if "\0" in text:
        raise HiveError(f"the {what} holds a NUL character", "Remove it.", USAGE)
    limit = MAX_TEXT_BYTES // 5 if what == "check" else MAX_TEXT_BYTES
    if len(text.encode(errors="replace")) > limit:
        hint = f"Put it in a file in the project, and name that file in the {what}."
        raise HiveError(f"the {what} is longer than {limit // 1000} kB", hint, USAGE)


def checked(job: Job) -> Job:
    """The job with its defaults filled in."""
    if (job.prompt is None) == (job.command is None):
        raise HiveError(
            "a task needs either a prompt or a command", 'Write AGENT "PROMPT", or AGENT --cmd SHELL.', USAGE
        )
    check_text(job.text, "command" if job.prompt is None else "prompt")
    if job.check:
        check_text(job.check, "check")
    if job.attempts < 0 or (job.attempts > 1 and not (job.check and job.prompt)):
        hint = "Attempts are how often an agent may try to pass a check. Give a prompt and --check, or drop them."
        raise HiveError(f"this task cannot have {job.attempts} attempts", hint, USAGE)
    if job.name:
        check_name(job.name)
    return job._replace(attempts=job.attempts or (DEFAULT_ATTEMPTS if job.check and job.prompt else 1))


def check_name(name: str) -> None:
    if not is_name(name):
        hint = "Use up to 80 letters, digits, dashes, underscores and inner dots, starting with a letter or digit."
        raise HiveError(f"`{name[:100]}` is not a task name", hint, USAGE)


def name_jobs(jobs: Sequence[Job], tasks: Sequence[str], branches: Sequence[str]) -> list[Job]:
    """One job for each agent in `claude,codex`, each with a free name. `branches` are those under `hive/`."""
    # Case is ignored because file systems may ignore it.
    taken = {name.split("/")[0].lower(): f"the branch {BRANCH_PREFIX}{name}" for name in branches}
    taken |= {name.lower(): f"a task named {name}" for name in tasks}
    spread = [pair for job in jobs for pair in _for_each_agent(job)]
    for job, name in spread:
        if job.name:
            check_name(name)
            if name.lower() in taken:
                hint = "Choose another name, or remove the old one with `hive task rm` or `git branch -D`."
                raise HiveError(f"there is already {taken[name.lower()]}", hint, USAGE)
            taken[name.lower()] = f"a task named {name}"
    numbers: dict[str, Iterator[int]] = {}
    named = []
    for job, stem in spread:
        name = stem
        while not job.name and name in taken:
            name = f"{stem}-{next(numbers.setdefault(stem, count(2)))}"
        taken[name] = ""
        named.append(job._replace(name=name))
    return named


def _for_each_agent(job: Job) -> Iterator[tuple[Job, str]]:
    agents = [agent.strip() for agent in job.agent.split(",")]
    stem = job.name or "-".join(re.findall(r"[a-z0-9]+", job.text.lower())[:4])[:32].strip("-") or "task"
    for index, agent in enumerate(agents):
        repeat = agents[: index + 1].count(agent)
        suffix = f"-{agent}" * (len(agents) > 1) + f"-{repeat}" * (repeat > 1)
        yield job._replace(agent=agent), stem + suffix


def agents_of(job: Job) -> list[str]:
    return [one.agent for one, _ in _for_each_agent(job)]
