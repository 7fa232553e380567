"""`hive task list` and `logs`, and how a task is shown."""

import argparse
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from hive_sandbox.cli.context import Context, format_table, print_json, warn
from hive_sandbox.tasks.log import read_log
from hive_sandbox.tasks.model import Task
from hive_sandbox.tasks.project import TaskProject
from hive_sandbox.text import duration

HEADER = ("NAME", "AGENT", "STATE", "TIME", "CHECK", "LINES", "TOKENS", "COST")
MAX_NOTES = 10


def show_list(args: argparse.Namespace, context: Context, project: TaskProject) -> int:
    tasks = project.store.all(warn)
    if tasks or args.json:
        report(tasks, project, as_json=args.json)
    else:
        context.say('no tasks here yet; `hive task start AGENT "PROMPT"` makes one')
    return 0


def show_log(args: argparse.Namespace, context: Context, project: TaskProject) -> int:
    for text in read_log(project.store, args.name, follow=args.follow):
        sys.stdout.write(text)
        sys.stdout.flush()
    return 0


def report(tasks: Sequence[Task], project: TaskProject, *, as_json: bool) -> None:
    if as_json:
        return print_json(tasks=[facts(task, project) for task in tasks])
    print(format_table(HEADER, map(row, tasks)), flush=True)
    return warn_of_notes(tasks)


def warn_of_notes(tasks: Iterable[Task]) -> None:
    notes = [f"{task.name}: {line}" for task in tasks for line in task.notes]
    for line in notes[-MAX_NOTES:]:
        warn(line)
    if len(notes) > MAX_NOTES:
        warn(f"{len(notes) - MAX_NOTES} earlier notes are in `hive task list --json`")


def row(task: Task) -> tuple[str, ...]:
    return (
        task.name,
        task.job.agent,
        task.state + " (applied)" * task.is_applied,
        duration(task.seconds) if task.started else "-",
        (task.check + f" ({task.attempt} attempts)" * (task.attempt > 1)) if task.check else "-",
        f"+{task.lines_added} -{task.lines_removed}" if task.result else "-",
        "-" if task.input_tokens is None else f"{task.input_tokens + (task.output_tokens or 0):,.0f}",
        "-" if task.cost is None else f"${task.cost:.{2 if task.cost >= 0.01 else 4}f}",
    )


def facts(task: Task, project: TaskProject) -> dict[str, Any]:
    return {
        "name": task.name,
        "agent": task.job.agent,
        "state": task.state,
        "prompt": task.job.prompt,
        "command": task.job.command,
        "status": task.status,
        "check": task.check or None,
        "attempts": task.attempt,
        "created": task.created,
        "started": task.started or None,
        "seconds": round(task.seconds, 3),
        "branch": task.branch,
        "base": task.base,
        "start": task.start,
        "result": task.result or None,
        "applied": task.is_applied,
        "filesChanged": task.files_changed,
        "linesAdded": task.lines_added,
        "linesRemoved": task.lines_removed,
        "inputTokens": task.input_tokens,
        "outputTokens": task.output_tokens,
        "costUsd": task.cost,
        "notes": task.notes,
        "clone": f"{project.store.path}/{task.name}/clone",
    }
