import argparse
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any, TypeVar

from hive_sandbox.cli import run_flags
from hive_sandbox.cli.context import Context
from hive_sandbox.cli.diff import add_display_flags
from hive_sandbox.cli.main import Parser
from hive_sandbox.errors import USAGE, HiveError
from hive_sandbox.settings.node import Node

T = TypeVar("T")

EXAMPLES = """examples:
  hive task start claude "fix the flaky login test" --name login --check "npm test"
  hive task start claude,codex "speed up the parser"    the same job for two agents
  hive task start --file tasks.yaml --jobs 8
  hive task list; hive task logs -f login
  hive task diff login; hive task apply login; hive task rm login"""


class MixedParser(Parser):
    """Lets flags stand between positional arguments that are optional."""

    is_mixing = False

    def parse_known_args(self, args: Sequence[str] | None = None, namespace: Any = None) -> Any:  # type: ignore[override]
        if self.is_mixing:
            return super().parse_known_args(args, namespace)
        self.is_mixing = True
        try:
            return self.parse_known_intermixed_args(args, namespace)
        finally:
            self.is_mixing = False


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = EXAMPLES
    parser.set_defaults(passed_on=())
    actions = parser.add_subparsers(metavar="ACTION", title="actions", required=True, parser_class=MixedParser)

    def action(name: str, handler: str, text: str, names: str | None = "") -> argparse.ArgumentParser:
        added = actions.add_parser(name, help=text, description=f"{text[0].upper()}{text[1:]}.")
        added.set_defaults(handler=handler)
        if names is not None:
            added.add_argument("names" if names else "name", metavar="NAME", nargs=names or None)
        return added

    start = action("start", "task_start.start", "queue a job in a private clone, and return at once", None)
    start.usage = 'hive task start [AGENT[,AGENT...]] ["PROMPT"] [OPTION...] [-- ARG...]'
    start.add_argument("agent", metavar="AGENT", nargs="?", default="", help="an agent, or several with commas")
    start.add_argument("prompt", metavar="PROMPT", nargs="?", help="what to do; - reads stdin")
    start.add_argument("--prompt", dest="prompt_flag", metavar="TEXT", help="PROMPT, where it starts with a dash")
    start.add_argument("--cmd", metavar="SHELL", help="run one shell command instead of the agent")
    start.add_argument("--file", metavar="PATH", help="queue every task in this YAML file; - reads stdin")
    start.add_argument("--name", help="the task's name; its branch is hive/NAME")
    start.add_argument("--base", metavar="REF", help="start from this commit instead of your working tree")
    start.add_argument("--check", metavar="SHELL", help="a command that must pass afterwards")
    start.add_argument("--attempts", metavar="N", help="how often the agent may try to pass it (default: 3)")
    run_flags.add_sandbox_flags(start)

    listing = action("list", "task_views.show_list", "compare this project's tasks", None)
    logs = action("logs", "task_views.show_log", "show what a task's agent and check did")
    logs.add_argument("-f", "--follow", action="store_true", help="go on until the task ends")
    diff = action("diff", "task_review.show_diff", "show a task's own changes, also while it runs")
    add_display_flags(diff)
    wait = action("wait", "task_manage.wait", "wait for these tasks, or for all; the status is 0 if each is done", "*")
    wait.add_argument("--timeout", metavar="SECONDS", help="give up after this long, with status 124")
    stop = action("stop", "task_manage.stop", "end tasks, and keep their work so far", "*")
    stop.add_argument("--all", action="store_true", help="every queued or running task of this project")

    resume = action("continue", "task_start.resume", "go on with a task, in its clone and conversation", "?")
    resume.add_argument("more", metavar="MORE", nargs="?", help="the next prompt, or a command task's next command")
    resume.add_argument("--all", action="store_true", help="pick up every interrupted task of this project")
    resume.add_argument("-b", "--background", action="store_true", help="with no MORE, pick up instead of the REPL")
    resume.add_argument(
        "-e", "--env", action="append", default=[], metavar="NAME[=VALUE]", help="give a variable again"
    )

    apply = action("apply", "task_review.apply", "merge a task's work into your checkout")
    apply.add_argument("--squash", action="store_true", help="as one commit")
    remove = action("rm", "task_manage.remove", "remove tasks with their clones, logs and branches", "+")
    remove.add_argument("-f", "--force", action="store_true", help="even if it runs, or its work is not applied")

    for queuing in (start, resume):
        queuing.add_argument("-j", "--jobs", metavar="N", help="start only while fewer than N tasks run")
    for reporting in (start, listing, wait):
        reporting.add_argument("--json", action="store_true", help="print JSON")


def run(args: argparse.Namespace, context: Context) -> int:
    from hive_sandbox.tasks.project import TaskProject

    if args.passed_on and args.handler != "task_start.start":
        raise HiveError("only `hive task start` takes arguments after --", "See `hive task --help`.", USAGE)
    module, _, function = args.handler.partition(".")
    handler = getattr(import_module(f"hive_sandbox.cli.{module}"), function)
    status: int = handler(args, context, TaskProject(context.project, context.env))
    return status


def flag_value(read: Callable[[Node], T], text: str, flag: str) -> T:
    try:
        return read(Node(text, flag))
    except HiveError as error:
        raise HiveError(error.message, error.hint, USAGE) from None
