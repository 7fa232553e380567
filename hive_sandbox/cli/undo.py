import argparse
from functools import partial

from hive_sandbox.cli.context import Context, confirm, warn
from hive_sandbox.cli.history import add_run_and_paths, run_and_paths
from hive_sandbox.text import count, printable, some
from hive_sandbox.workspace.undo import Conflicts, Undo, Undone

EXAMPLES = """examples:
  hive undo                     take back the last run that changed something
  hive undo src/app.py          only this file
  hive undo 3f9a                an earlier run, or an undo; `hive history` has the ids"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "hive undo [OPTION...] [RUN] [PATH...]"
    parser.epilog = EXAMPLES
    add_run_and_paths(parser)
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("-f", "--force", action="store_true", help="also overwrite what you changed yourself")
    choice.add_argument("--keep-edits", action="store_true", help="leave what changed since the run, and undo the rest")
    choice.add_argument("--quarantined", action="store_true", help="instead, put back what hive moved aside")
    parser.add_argument("-n", "--dry-run", action="store_true", help="list what would be put back, and stop")


def run(args: argparse.Namespace, context: Context) -> int:
    history, past, paths = run_and_paths(args, context)
    undo = Undo(history, past, context.env, context.user_settings.history_size, context.say)
    if args.quarantined:
        return _tell(undo.quarantined(paths, dry_run=args.dry_run), past.id, dry_run=args.dry_run)
    if undo.overlapping:
        others = some([other.id for other in undo.overlapping])
        warn(f"run {past.id} overlapped with {others}: undoing it also takes back what they changed meanwhile")
    attempt = partial(undo.changes, paths, force=args.force, keep_edits=args.keep_edits, dry_run=args.dry_run)
    try:
        undone = attempt()
    except Conflicts as conflicts:
        if args.dry_run or not confirm(f"Overwrite what {conflicts.message}?"):
            raise
        undone = attempt(approved=conflicts.paths)
    return _tell(undone, past.id, dry_run=args.dry_run)


def _tell(undone: Undone, run_id: str, *, dry_run: bool) -> int:
    if not undone.restored:
        warn(f"nothing of run {run_id} is left to put back; `hive history` lists the other runs")
    elif dry_run:
        print("\n".join(map(printable, undone.restored)))
    else:
        warn(f"put back {count(len(undone.restored), 'path')} of run {run_id}: {some(undone.restored)}")
    for paths, text in (
        (undone.kept, "kept, since they changed after the run"),
        (undone.left_alone, "left alone, since the change came from outside the sandbox (--force undoes it too)"),
        (undone.lost, "not put back, since snapshots leave them out"),
        (undone.failed, "could not be put back"),
    ):
        if paths:
            warn(f"{text}: {some(paths, 20)}")
    if undone.id:
        warn(f"`hive undo {undone.id}` takes this undo back")
    return 1 if undone.failed else 0
