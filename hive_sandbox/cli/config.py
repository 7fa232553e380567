import argparse
from collections.abc import Mapping

from hive_sandbox.agents.table import SHARED_CONFIG
from hive_sandbox.cli.context import Context, format_table, print_json
from hive_sandbox.host.facts import config_folder
from hive_sandbox.settings.model import ExtraMount, Port
from hive_sandbox.settings.options import Option, option_table
from hive_sandbox.settings.project import PROJECT_FILE


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("what", choices=("show", "path"), nargs="?", default="show")
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(args: argparse.Namespace, context: Context) -> int:
    return show_paths(context, args.json) if args.what == "path" else show_settings(context, args.json)


def show_paths(context: Context, as_json: bool) -> int:
    folders = context.folders
    paths = {
        "config": folders.home / "config.yaml",
        "variables": folders.home / "config",
        "project": context.project / PROJECT_FILE,
        "extra-ca": folders.home / "extra-ca.pem",
        "state": folders.home / "state",
        "records": folders.project_state(context.project),
        "cache": folders.cache,
        "runtime": folders.runtime,
    }
    if as_json:
        print_json(paths=paths)
    else:
        print(
            format_table(("WHAT", "PATH", "EXISTS"), ((k, p, "yes" if p.exists() else "no") for k, p in paths.items()))
        )
    return 0


def show_settings(context: Context, as_json: bool) -> int:
    settings = context.settings
    for line in settings.notices:
        context.say(line)
    rows = [
        (key, value_of(option, context), settings.sources.get(key, "default"))
        for key, option in option_table(context.folders.user_home).items()
    ]
    if as_json:
        print_json(settings={key: {"value": value, "source": source} for key, value, source in rows})
    else:
        print(
            format_table(("SETTING", "VALUE", "SOURCE"), ((key, as_text(value), source) for key, value, source in rows))
        )
    return 0


def value_of(option: Option, context: Context) -> object:
    settings = context.settings
    value = getattr(settings, option.field)
    if option.field == "config_paths":
        agent = settings.agents.get(option.key.rpartition(".")[2], SHARED_CONFIG)
        return str(config_folder(agent, settings, context.folders))
    return [as_flag(item) for item in value] if isinstance(value, tuple | Mapping) else value


def as_flag(item: object) -> object:
    if isinstance(item, ExtraMount):
        return f"{item.host}:{item.container}:{'rw' if item.writable else 'ro'}" + " (dangerous)" * item.allow_dangerous
    return f"{item.host}:{item.sandbox}" if isinstance(item, Port) else item


def as_text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return (", ".join(map(str, value)) if isinstance(value, list) else str(value or "")) or "-"
