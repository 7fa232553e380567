import argparse

from hive_sandbox.cli.context import Context
from hive_sandbox.engine.images.catalog import remove_superseded
from hive_sandbox.engine.images.workshop import remove_working_containers
from hive_sandbox.host.files import is_locked, remove_tree
from hive_sandbox.launcher.leftovers import sweep_engine
from hive_sandbox.text import count


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Logins, conversations, snapshots, tasks and images that are not hive's stay."
    parser.add_argument("--caches", action="store_true", help="also empty every project's package caches")


def run(args: argparse.Namespace, context: Context) -> int:
    folders = context.folders
    runs = sweep_engine(context.engine, folders)
    is_building = any(map(is_locked, (folders.runtime / "locks").glob("image-*")))
    if not is_building:
        remove_working_containers(context.engine)
        remove_tree(folders.runtime / "builds")
        (folders.cache / "bootstrap.tar").unlink(missing_ok=True)
    images = remove_superseded(context.engine, drafts=not is_building)
    print(f"removed {count(len(runs), 'leftover run')} and {count(len(images), 'superseded image')}")
    if args.caches and any(folders.runs.glob("*")):
        context.say("the caches stay, since a sandbox is running")
    elif args.caches:
        remove_tree(folders.cache / "projects")
        print("emptied the package caches")
    return 0
