"""`hive task diff` and `apply`."""

import argparse
import os
from collections.abc import Iterable, Iterator

from hive_sandbox.cli.context import Context, warn
from hive_sandbox.cli.diff import BOLD, CYAN, GREEN, RED, Line, show_lines
from hive_sandbox.cli.task_views import warn_of_notes
from hive_sandbox.tasks import apply as applying
from hive_sandbox.tasks import manage
from hive_sandbox.tasks.project import TaskProject
from hive_sandbox.text import count


def show_diff(args: argparse.Namespace, context: Context, project: TaskProject) -> int:
    old, new = manage.work_so_far(project, args.name)
    patch = os.fsdecode(manage.diff(project, old, new, stat=args.stat))
    show_lines(_coloured(patch.split("\n")[:-1]), args, context)
    for line in manage.review_warnings(project, old, new):
        warn(line)
    warn_of_notes([project.store.get(args.name)])
    return 0


def _coloured(lines: Iterable[str]) -> Iterator[Line]:
    in_header = False
    for line in lines:
        in_header = line.startswith("diff --git ") or (in_header and not line.startswith("@@"))
        yield BOLD if in_header else {"+": GREEN, "-": RED, "@": CYAN}.get(line[:1], ""), line


def apply(args: argparse.Namespace, context: Context, project: TaskProject) -> int:
    applied = applying.apply(project, args.name, squash=args.squash)
    if applied.files or applied.commit:
        commit = f"; HEAD is now {applied.commit[:12]}" if applied.commit else ""
        context.say(f"applied {args.name}: {count(len(applied.files), 'file')} changed{commit}")
    for line in applied.notices:
        warn(line)
    return 0
