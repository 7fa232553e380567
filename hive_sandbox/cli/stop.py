import argparse

from hive_sandbox.cli.context import Context
from hive_sandbox.engine.containers import pick_container, running_containers, stop_container


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "examples:\n  hive stop           this project's only sandbox\n  hive stop 3f2a      by the start of its id"
    )
    which = parser.add_mutually_exclusive_group()
    which.add_argument("sandbox", nargs="?", metavar="ID", help="an id from `hive ps`, or an agent in this project")
    which.add_argument("--all", action="store_true", help="stop every sandbox")


def run(args: argparse.Namespace, context: Context) -> int:
    podman = context.engine
    for container in (
        running_containers(podman) if args.all else [pick_container(podman, args.sandbox, context.project)]
    ):
        stop_container(podman, container)
        context.say(f"stopped {container.run_id}")
    return 0
