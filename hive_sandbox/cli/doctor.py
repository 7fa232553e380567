import argparse

from hive_sandbox.cli.context import Context
from hive_sandbox.launcher.health import examine
from hive_sandbox.launcher.prepare import Host
from hive_sandbox.text import printable


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "The status is 1 if a fault keeps sandboxes from running. No cure discards an image."
    parser.add_argument("--fix", action="store_true", help="show and apply the cures that need no root")


def run(args: argparse.Namespace, context: Context) -> int:
    is_blocked = False
    for title, fault in examine(Host(context.env, context.folders, context.podman), context.say):
        if not fault:
            show("ok", title)
        elif args.fix and fault.fix:
            show("fix", f"{fault.problem}\n{fault.fix.description}")
            fault.fix.apply()
        else:
            show("FAULT" if fault.blocking else "warn", f"{fault.problem}\n{fault.cure}")
            is_blocked |= fault.blocking
    return int(is_blocked)


def show(verdict: str, text: str) -> None:
    print(f"{verdict:6}" + printable(text, keep="\n").replace("\n", "\n      "), flush=True)
