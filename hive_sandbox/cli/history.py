import argparse
import os
import time
from typing import Any

from hive_sandbox.cli.context import Context, format_table, print_json
from hive_sandbox.errors import USAGE, HiveError
from hive_sandbox.text import duration
from hive_sandbox.workspace.history import History, Run
from hive_sandbox.workspace.paths import is_within

KEEPER_SECONDS = 5


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON, with every changed path")


def run(args: argparse.Namespace, context: Context) -> int:
    history = History(context.folders, context.project)
    runs, running = history.runs(), [live for live in history.open_runs() if live.started]
    if args.json:
        live = [
            {"id": live.id, "agent": live.agent, "command": live.command, "started": live.started} for live in running
        ]
        print_json(project=context.project, runs=[_facts(past, runs) for past in runs], running=live)
    elif runs or running:
        rows = [(live.id, _ago(live.started), live.agent, "running", _short(live.command), "") for live in running]
        rows += [(r.id, _ago(r.started), r.agent, _status(r), _short(r.undoes or r.command), _changes(r)) for r in runs]
        print(format_table(("ID", "STARTED", "AGENT", "STATUS", "COMMAND", "CHANGES"), rows))
    else:
        context.say("no run is recorded for this folder")
    return 0


def add_run_and_paths(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(passed_on=())
    text = "a run's id, or its start (default: the last run that changed something), then paths to narrow it to"
    parser.add_argument("words", nargs="*", metavar="[RUN] PATH", help=text)


def run_and_paths(args: argparse.Namespace, context: Context) -> tuple[History, Run, list[str]]:
    """The first word is a run if it starts one's id, or looks like an id and is no path."""
    history, words = History(context.folders, context.project), list(args.words)
    _wait_for_keeper(history, context)
    first = words[0] if words else ""
    is_id = len(first) >= 4 and any(path.stem.startswith(first) for path in history.records())
    looks_like_id = len(first) >= 6 and not first.strip("0123456789abcdef") and not os.path.lexists(first)
    found = history.find(words.pop(0) if is_id or looks_like_id else None)
    paths = [os.path.abspath(word) for word in (*words, *args.passed_on)]
    for path in paths:
        if not any(is_within(path, root) for root in found.roots):
            raise HiveError(f"{path} is outside the workspace", "Give a path under this folder.", USAGE)
    return history, found, paths


def _wait_for_keeper(history: History, context: Context) -> None:
    """Just after hive was killed, its run is still being closed, and it is the one that the user means."""
    deadline = time.monotonic() + KEEPER_SECONDS
    while time.monotonic() < deadline and any(
        live.started and not history.has_launcher(live) for live in history.open_runs()
    ):
        time.sleep(0.05)
        context.recover()


def _facts(past: Run, runs: list[Run]) -> dict[str, Any]:
    fields = {key: getattr(past, key) for key in ("id", "agent", "command", "started", "ended", "status")}
    overlapped = [other.id for other in runs if past.overlaps(other)]
    return {**fields, "undoes": past.undoes or None, "overlapped": overlapped, **past.report.facts()}


def _status(past: Run) -> str:
    return "interrupted" if past.status is None else str(past.status)


def _changes(past: Run) -> str:
    aside = f"{len(past.report.quarantined)} moved aside" if past.report.quarantined else ""
    return "; ".join(filter(None, (past.report.summary(), aside, "" if past.before else "no snapshot"))) or "none"


def _ago(moment: float) -> str:
    return f"{duration(time.time() - moment)} ago"


def _short(text: str) -> str:
    words = " ".join(text.split())
    return (words if len(words) <= 32 else words[:29] + "...") or "-"
