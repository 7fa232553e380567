import argparse
import os
import sys
import termios
import time
from contextlib import closing
from typing import TYPE_CHECKING

from hive_sandbox.cli.context import Context, format_table, print_json
from hive_sandbox.egress import store
from hive_sandbox.errors import USAGE, HiveError
from hive_sandbox.settings.node import Node
from hive_sandbox.settings.targets import parse_target, read_target
from hive_sandbox.text import count, printable, size

if TYPE_CHECKING:
    from hive_sandbox.egress.watch import Event, Watch

EXAMPLES = """examples:
  hive run claude --egress allowlist     and in a second terminal: hive net watch
  hive net allow example.com '*.example.org' 10.1.2.3:5432
  hive net deny example.com              also cuts its open connections
  hive net log"""
CHANGES = {
    "allow": (store.ALLOW, "allowed", "open targets for this project, in running sandboxes too"),
    "deny": (store.DENY, "denied", "close targets for this project, and cut their connections"),
    "forget": (None, "forgot", "drop what `allow`, `deny` or `watch` recorded for these targets"),
}
CHOICES = ("once", "run", "always", "deny")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = EXAMPLES
    actions = parser.add_subparsers(dest="action", metavar="ACTION", required=True)
    actions.add_parser("watch", help="show the traffic of allowlist sandboxes, and answer for unknown hosts")
    for name, (_, _, text) in CHANGES.items():
        change = actions.add_parser(name, help=text)
        change.add_argument("targets", nargs="+", metavar="TARGET", help="a host, *.domain, address or range[:PORT]")
        scope = change.add_mutually_exclusive_group()
        scope.add_argument("--all-projects", action="store_true", help="for every project")
        scope.add_argument("--sandbox", metavar="ID", help="only for this running sandbox, until it ends")
    rules = actions.add_parser("rules", help="list the rules for this project, and where each comes from")
    log = actions.add_parser("log", help="list the hosts, verdicts and bytes of this project's last allowlist run")
    log.add_argument("run", nargs="?", metavar="RUN", help="the id of another run, or its start")
    log.add_argument("--all", action="store_true", help=f"every run that is kept, up to {store.KEPT_LOGS}")
    for listing in (rules, log):
        listing.add_argument("--json", action="store_true", help="print JSON")


def run(args: argparse.Namespace, context: Context) -> int:
    {"watch": watch, "rules": show_rules, "log": show_log}.get(args.action, change)(args, context)
    return 0


def change(args: argparse.Namespace, context: Context) -> None:
    from hive_sandbox.egress.live import Change, change_rules
    from hive_sandbox.egress.rules import Rules

    verdict, done, _ = CHANGES[args.action]
    try:
        targets = [read_target(Node(text, f"hive net {args.action}")) for text in args.targets]
    except HiveError as error:
        raise HiveError(error.message, error.hint, USAGE) from None
    project = None if args.all_projects else context.project
    run_id = "" if args.sandbox is None else _find_run(args.sandbox, context)
    if not (verdict or run_id):
        recorded = store.read_rules(store.rules_file(context.folders, project))
        if unknown := [target for target in targets if target not in recorded]:
            raise HiveError(f"no rule for {unknown[0]} is recorded here", "`hive net rules` lists them.", 1)
    wanted = Change(targets, verdict, lasting=not run_id)
    results = change_rules(context.podman, context.folders, wanted, project=project, run_id=run_id)
    scope = f"sandbox {run_id}" if run_id else project or "every project"
    running = f"{len(results)} running sandbox{'' if len(results) == 1 else 'es'}"
    context.say(f"{done} {', '.join(targets)} for {scope}" + ("" if run_id else f"; applied to {running}"))

    notices = [line for result in results for line in result.notices]
    tables = [result.rules for result in results] or [store.lasting_rules(context.folders, context.project)]
    for target in map(parse_target, targets):
        if verdict == store.ALLOW and target.is_single and any(Rules(t).denied.covers(target) for t in tables):
            notices.append(f"{target} stays blocked, because a deny covers it: see `hive net rules`")
        if verdict == store.DENY and not target.is_address and any(result.mode == "internet" for result in results):
            notices.append(f"`internet` mode filters by address, so it still reaches {target} where that is public")
    for line in dict.fromkeys(notices):
        context.say(line)


def _find_run(wanted: str, context: Context) -> str:
    start = wanted.removeprefix("hive-") or "-"
    found = [folder.name for folder, _ in store.live_runs(context.folders) if folder.name.startswith(start)]
    if len(found) != 1:
        problem = "several sandboxes match" if found else "no running `internet` or `allowlist` sandbox matches"
        raise HiveError(f"{problem} {wanted}", "`hive ps` lists their ids.", 1)
    return found[0]


def show_rules(args: argparse.Namespace, context: Context) -> None:
    folders, settings = context.folders, context.settings
    tables = {
        settings.sources.get("egress.allow", ""): dict.fromkeys(settings.egress_allow, store.ALLOW),
        "all projects": store.read_rules(store.rules_file(folders, None)),
        "this project": store.read_rules(store.rules_file(folders, context.project)),
    }
    for folder, record in store.live_runs(folders):
        if record.project == str(context.project):
            tables[f"sandbox {folder.name}"] = record.temporary
    rows = [(target, verdict, source) for source, table in tables.items() for target, verdict in table.items()]
    if args.json:
        print_json(rules=[dict(zip(("target", "rule", "source"), row, strict=True)) for row in rows])
    elif rows:
        print(format_table(("TARGET", "RULE", "FROM"), rows))
    else:
        context.say("there are no rules for this project")


def show_log(args: argparse.Namespace, context: Context) -> None:
    from hive_sandbox.settings.targets import Target

    logs = store.read_logs(store.log_folder(context.folders, context.project))
    if args.run and not (logs := [log for log in logs if log["run"].startswith(args.run.removeprefix("hive-"))]):
        raise HiveError(f"this project has no network log for {args.run}", "`hive net log --all` shows them.", 1)
    logs = logs if args.all else logs[-1:]
    if args.json:
        return print_json(runs=[{key: value for key, value in log.items() if key != "version"} for log in logs])
    if not logs:
        context.say("this project has had no run with --egress allowlist, the only mode that keeps a log")
    for log in logs:
        started = time.strftime("%Y-%m-%d %H:%M", time.localtime(log["started"]))
        print(printable(f"run {log['run']}, {log['agent']}, {started}: {count(len(log['hosts']), 'row')}"))
        rows = (
            (Target(row["host"], row["port"]), row["verdict"], row["connections"], size(row["sent"]),
             size(row["received"]))
            for row in log["hosts"]
        )  # fmt: skip
        print(format_table(("HOST", "VERDICT", "CONNECTIONS", "SENT", "RECEIVED"), rows))
    return None


def watch(_args: argparse.Namespace, context: Context) -> None:
    from hive_sandbox.egress.watch import Watch

    context.say("watching every sandbox that runs with --egress allowlist; Ctrl-C ends this")
    with closing(Watch(context.podman, context.folders, answering=True)) as watcher:
        Dialogue(watcher, context).run()
    if not sys.stdin.isatty():
        context.say("the input has ended, so unknown hosts are refused without a question")
        with closing(Watch(context.podman, context.folders, answering=False)) as watcher:
            while True:
                for event in watcher.wait(None)[0]:
                    show_event(event)


def show_event(event: "Event") -> None:
    if event.kind not in ("asking", "settled"):
        totals = f"  sent {size(event.sent)}, received {size(event.received)}" if event.kind == "closed" else ""
        line = f"{time.strftime('%H:%M:%S')}  {_label(event)}  {event.kind:10}  {event.target}{totals}"
        print(printable(line.rstrip()), flush=True)


def _label(event: "Event") -> str:
    return f"{event.run.project.name} ({event.run.folder.name[:6]})"


class Dialogue:
    """Asks one question at a time. A question stays until it is answered, so no answer can land on another."""

    def __init__(self, watcher: "Watch", context: Context) -> None:
        self.watcher, self.context = watcher, context
        self.is_terminal = sys.stdin.isatty() and sys.stdout.isatty()
        self.waiting: dict[Event, None] = {}
        self.asked: Event | None = None

    def run(self) -> None:
        """Returns when the input ends."""
        typed = b""
        while True:
            events, has_input = self.watcher.wait(None if b"\n" in typed else 0)
            self._show(events)
            if has_input:
                if not (more := os.read(0, 4096)):
                    return
                typed += more
            if self.waiting and not self.asked:
                self.asked = next(iter(self.waiting))
                if self.is_terminal:
                    # Keys that were pressed before the question answer nothing.
                    termios.tcflush(0, termios.TCIFLUSH)
                    typed = b""
                self._prompt()
            if b"\n" in typed and (self.asked or self.is_terminal):
                line, _, typed = typed.partition(b"\n")
                self._take(line.decode(errors="replace").strip().lower())

    def _show(self, events: list["Event"]) -> None:
        redraws = bool(events and self.asked and self.is_terminal)
        if redraws:
            print("\r\x1b[K", end="")
        for event in events:
            show_event(event)
            if event.kind == "asking":
                self.waiting[event] = None
            elif event.kind == "settled":
                self.waiting.pop(event._replace(kind="asking"), None)
            elif event.kind == "ended":
                self.waiting = {question: None for question in self.waiting if question.run != event.run}
        if redraws:
            self._prompt()

    def _prompt(self) -> None:
        assert self.asked
        question = f"{_label(self.asked)}: allow {self.asked.target}? [o]nce, this [r]un, [a]lways here, [d]eny: "
        print(printable(question), end="" if self.is_terminal else "\n", flush=True)

    def _take(self, typed: str) -> None:
        choice = next((choice for choice in CHOICES if typed and choice.startswith(typed)), None)
        if self.asked and choice:
            try:
                self.watcher.answer(self.asked, choice)
            except HiveError as error:
                self.context.say(str(error))
            self.waiting.pop(self.asked, None)
            self.asked = None
        elif self.asked:
            self._prompt()
