"""`hive task start` and `continue`."""

import argparse
import os
import signal
import sys
from collections.abc import Mapping, Sequence

from hive_sandbox.cli import run_flags
from hive_sandbox.cli.context import Context
from hive_sandbox.cli.task import flag_value
from hive_sandbox.cli.task_views import report
from hive_sandbox.errors import USAGE, HiveError
from hive_sandbox.plan.request import Request
from hive_sandbox.settings import values
from hive_sandbox.settings.model import Settings
from hive_sandbox.settings.node import MAX_BYTES
from hive_sandbox.tasks.jobs import check_name, check_text
from hive_sandbox.tasks.model import Job, Task
from hive_sandbox.tasks.project import TaskProject
from hive_sandbox.tasks.start import resume_tasks, start_tasks
from hive_sandbox.text import count


def start(args: argparse.Namespace, context: Context, project: TaskProject) -> int:
    if args.prompt is not None and args.prompt_flag is not None:
        raise HiveError("the prompt is given twice", "Put all of it in one pair of quotes.", USAGE)
    # An empty value is most often an unset shell variable, and must not pass for the default.
    for value, what in ((args.base, "base"), (args.check, "check")):
        if value is not None:
            check_text(value, what)
    if args.name is not None:
        check_name(args.name)
    job = Job(
        agent=args.agent,
        prompt=_text(args.prompt if args.prompt_flag is None else args.prompt_flag),
        command=args.cmd,
        name=args.name or "",
        base=args.base or "",
        check=args.check or "",
        attempts=_whole_number(args.attempts, "--attempts"),
        model=args.model,
        args=args.passed_on,
        flags=tuple(run_flags.option_flags(args, project.settings())),
        ssh_agent=args.ssh_agent,
        allow_root=args.allow_root,
    )
    if args.file is None and not job.agent:
        raise HiveError("no agent is named", 'Write `hive task start AGENT "PROMPT"`, or use --file.', USAGE)
    jobs = [job] if args.file is None else _read_file(args.file, job)
    variables, limit = run_flags.flag_variables(args, context), _whole_number(args.jobs, "--jobs")
    tasks = start_tasks(project, jobs, variables, limit=limit, notify=context.say)
    if args.json:
        report(tasks, project, as_json=True)
    else:
        print("\n".join(task.name for task in tasks), flush=True)
    _say_queued(tasks, context)
    return 0


def resume(args: argparse.Namespace, context: Context, project: TaskProject) -> int:
    if args.all == (args.names is not None):
        raise HiveError("name one task, or give --all", "See `hive task continue --help`.", USAGE)
    variables = run_flags.flag_variables(args, context)
    names = [task.name for task in project.store.all() if task.state == "interrupted"] if args.all else [args.names]
    if not (args.all or args.background or args.more is not None) and _wants_repl(project.store.get(args.names)):
        return _attend(args.names, variables, context, project)
    limit = _whole_number(args.jobs, "--jobs")
    _say_queued(resume_tasks(project, names, _text(args.more), variables, limit=limit, notify=context.say), context)
    return 0


def _attend(name: str, variables: Mapping[str, str], context: Context, project: TaskProject) -> int:
    from hive_sandbox.cli.foreground import run_in_foreground
    from hive_sandbox.tasks.attend import attend

    def run_repl(request: Request, settings: Settings) -> int:
        try:
            return run_in_foreground(request, settings, context)
        finally:
            # From here on a signal skips the check, and the work is still collected.
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                signal.signal(number, lambda *_: project.store.folder(name).stop_request.touch())
            context.say("running the check" if project.store.get(name).job.check else "updating the branch")

    task = attend(project, name, variables, run_repl)
    report([task], project, as_json=False)
    return task.status or int(task.state != "done")


def _wants_repl(task: Task) -> bool:
    """A task that never began, and a command that was cut short, have no conversation to open."""
    has_something_to_open = task.state in ("done", "failed") or (task.job.prompt is not None and task.attempt > 0)
    return has_something_to_open and os.isatty(0) and os.isatty(1)


def _read_file(path: str, template: Job) -> list[Job]:
    from hive_sandbox.tasks.job_file import read_jobs

    if template.name or template.prompt is not None or template.command is not None:
        raise HiveError("with --file, names, prompts and commands come from the file", "Drop them here.", USAGE)
    try:
        with open(0 if path == "-" else path, "rb", closefd=path != "-") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise HiveError(f"cannot read {path}: {error.strerror}", "Check the path.", USAGE) from None
    return read_jobs(data, "stdin" if path == "-" else path, template)


def _text(argument: str | None) -> str | None:
    return os.fsdecode(sys.stdin.buffer.read(MAX_BYTES)) if argument == "-" else argument


def _whole_number(text: str | None, flag: str) -> int:
    return 0 if text is None else flag_value(values.whole_number, text, flag)


def _say_queued(tasks: Sequence[Task], context: Context) -> None:
    if len(tasks) == 1:
        context.say(f"queued {tasks[0].name}; `hive task logs -f {tasks[0].name}` follows it")
    else:
        context.say(f"queued {count(len(tasks), 'task')}" + "; `hive task list` compares them" * bool(tasks))
