import argparse
import os

from hive_sandbox.cli.context import Context
from hive_sandbox.cli.foreground import has_terminal
from hive_sandbox.engine.containers import pick_container
from hive_sandbox.plan.podman_args import ENTRYPOINT, detach_flag


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = 'examples:\n  hive shell\n  hive shell 3f2a --cmd "ps aux"'
    parser.add_argument("sandbox", nargs="?", metavar="ID", help="an id from `hive ps`, or an agent in this project")
    parser.add_argument("--cmd", metavar="SHELL", help="run one command instead")


def run(args: argparse.Namespace, context: Context) -> int:
    podman = context.engine
    container = pick_container(podman, args.sandbox, context.project)
    terminal = ("--tty",) if has_terminal(for_command=args.cmd is not None) else ()
    command = ("bash", ENTRYPOINT, "shell", *(() if args.cmd is None else ("-c", "--", args.cmd)))
    argv = podman.argv("exec", "--interactive", *terminal, detach_flag(remote=podman.remote), container.name, *command)
    os.execvpe(argv[0], argv, podman.env)
