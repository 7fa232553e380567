"""`hive task wait`, `stop` and `rm`."""

import argparse

from hive_sandbox.cli.context import Context, warn
from hive_sandbox.cli.task import flag_value
from hive_sandbox.cli.task_views import report, warn_of_notes
from hive_sandbox.errors import USAGE, HiveError
from hive_sandbox.settings import values
from hive_sandbox.tasks import manage
from hive_sandbox.tasks.project import TaskProject


def wait(args: argparse.Namespace, context: Context, project: TaskProject) -> int:
    timeout = None if args.timeout is None else flag_value(values.number, args.timeout, "--timeout")
    # All of them, so that the status does not depend on which had already ended.
    tasks = manage.wait(project, args.names or [task.name for task in project.store.all(warn)], timeout)
    if tasks or args.json:
        report(tasks, project, as_json=args.json)
    return int(any(task.state != "done" for task in tasks))


def stop(args: argparse.Namespace, context: Context, project: TaskProject) -> int:
    if args.all == bool(args.names):
        raise HiveError("name the tasks to stop, or give --all", "`hive task list` shows them.", USAGE)
    tasks = manage.stop(project, args.names or [task.name for task in project.store.all(warn) if task.is_active])
    for task in tasks:
        context.say(f"{task.name}: {task.state}" + f"; its work is on {task.branch}" * task.is_on_branch)
    warn_of_notes(tasks)
    return 0


def remove(args: argparse.Namespace, context: Context, project: TaskProject) -> int:
    status = 0
    for name in dict.fromkeys(args.names):
        try:
            for line in (*manage.remove(project, name, force=args.force), f"removed {name}"):
                context.say(line)
        except HiveError as error:
            warn(str(error))
            status = error.status
    return status
