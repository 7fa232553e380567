import argparse
import time
from collections.abc import Iterable

from hive_sandbox.cli.context import Context, format_table, print_json
from hive_sandbox.engine.containers import Container, running_containers
from hive_sandbox.text import duration


def configure(parser: argparse.ArgumentParser) -> None:
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print JSON")
    form.add_argument("-w", "--watch", action="store_true", help="show sandboxes and tasks live, until Ctrl-C")


def run(args: argparse.Namespace, context: Context) -> int:
    if args.watch:
        from hive_sandbox.cli.task_watch import watch

        watch(context, sandbox_table)
    running = running_containers(context.engine)
    if args.json:
        shown = ("agent", "project", "egress", "task", "started")
        print_json(sandboxes=[{"id": c.run_id, **{key: getattr(c, key) for key in shown}} for c in running])
    elif running:
        print(sandbox_table(running))
    else:
        context.say("no sandbox is running")
    return 0


def sandbox_table(running: Iterable[Container]) -> str:
    rows = ((c.run_id, c.agent, duration(time.time() - c.started), c.egress, c.task or "-", c.project) for c in running)
    return format_table(("ID", "AGENT", "UP", "EGRESS", "TASK", "PROJECT"), rows)
