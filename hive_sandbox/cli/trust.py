import argparse
import difflib

from hive_sandbox.cli.context import Context, confirm
from hive_sandbox.errors import HiveError
from hive_sandbox.host import project_trust
from hive_sandbox.settings.project import PROJECT_FILE, widens
from hive_sandbox.text import printable


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = f"Trust holds for the exact content of {PROJECT_FILE} and its build files, in this folder."
    parser.add_argument("-y", "--yes", action="store_true", help="approve without asking")
    parser.add_argument("--revoke", action="store_true", help="take the approval back")


def run(args: argparse.Namespace, context: Context) -> int:
    project, folders = context.project, context.folders
    if args.revoke:
        project_trust.trust_record(project, folders).unlink(missing_ok=True)
        context.say(f"{PROJECT_FILE} is not trusted")
        return 0
    config = project_trust.read_project(project, folders)
    if config is None:
        raise HiveError(f"there is no {PROJECT_FILE} here", "`hive init` writes one.", 1)
    if project_trust.is_trusted(config, project, folders):
        context.say(f"{PROJECT_FILE} is already trusted")
        return 0

    before = project_trust.trusted_texts(project, folders)
    for name, data in config.files.items():
        old, new = before.get(name, "").splitlines(), data.decode(errors="replace").splitlines()
        for line in difflib.unified_diff(old, new, f"{name} (trusted)", name, lineterm=""):
            print(printable(line, keep="\t"))
    wider = [choice.option for choice in config.choices if widens(choice, context.user_settings)]
    print("\nThis widens access or runs at build time:" if wider else "\nThis only tightens the sandbox.")
    for option in wider:
        print(f"  {option.key}: {option.help}")
    if not (args.yes or confirm("Trust it?")):
        raise HiveError(f"{PROJECT_FILE} stays untrusted", "Answer yes at a terminal, or pass --yes.", 1)
    project_trust.trust(config, project, folders)
    context.say(f"trusted {PROJECT_FILE}")
    return 0
