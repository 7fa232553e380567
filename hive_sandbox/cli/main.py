"""The entry point. It imports only the verb that was asked for, since every import delays a launch."""

import argparse
import gc
import os
import signal
import sys
from contextlib import suppress
from importlib import import_module
from typing import NoReturn

from hive_sandbox.errors import USAGE, HiveError
from hive_sandbox.text import status_line, suggestion

VERBS = {
    "run": "run an agent, a prompt or a command in a sandbox",
    "login": "sign in to an agent once, for every project",
    "logout": "forget hive's login for an agent",
    "history": "list this project's runs",
    "diff": "show what a run changed",
    "undo": "put back what a run changed",
    "task": "run agents in the background, with results as branches",
    "net": "watch, allow and deny a sandbox's traffic",
    "ps": "list running sandboxes",
    "shell": "open a second shell in a running sandbox",
    "stop": "stop a running sandbox",
    "init": "write a starter .hive.yaml for this project",
    "trust": "approve what this project's .hive.yaml asks for",
    "config": "show the effective settings, or where the files are",
    "build": "build agent images",
    "update": "rebuild the images whose CLI has a newer version",
    "push": "publish images to the configured registry",
    "list": "list hive's local images",
    "prune": "remove hive's leftovers and superseded images",
    "doctor": "check this machine, and name the cure for each fault",
    "completion": "print the shell completion script",
    "version": "print hive's version",
}
"""Each is a module beside this one, with `configure(parser)` and `run(args, context) -> status`."""

EXAMPLES = """examples:
  hive run claude                        the agent's REPL, in this folder
  hive run codex --prompt "fix the tests"
  hive run gemini --cmd "npm test"       one command in the same sandbox
  hive diff; hive undo                   review the last run, and take it back

`hive COMMAND --help` describes each command."""


class HelpFormatter(argparse.RawDescriptionHelpFormatter):
    def __init__(self, prog: str) -> None:
        # A fixed width spares argparse the import that measures the terminal.
        super().__init__(prog, max_help_position=30, width=100)


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: object) -> None:
        super().__init__(**{"formatter_class": HelpFormatter, "allow_abbrev": False, **options})  # type: ignore[arg-type]

    def error(self, message: str) -> NoReturn:
        raise HiveError(message, f"See `{self.prog} --help`.", USAGE)


def verb_parser(verb: str, parser: argparse.ArgumentParser | None = None) -> argparse.ArgumentParser:
    parser = parser or Parser(prog=f"hive {verb}")
    parser.description = VERBS[verb][0].upper() + VERBS[verb][1:] + "."
    import_module(f"hive_sandbox.cli.{verb}").configure(parser)
    return parser


def root_parser(*, whole: bool) -> argparse.ArgumentParser:
    about = "Run AI coding agents at full autonomy in hardened, rootless Podman containers."
    parser = Parser(prog="hive", description=about, epilog=EXAMPLES)
    parser.add_argument("--version", action="store_true", help=VERBS["version"])
    verbs = parser.add_subparsers(metavar="COMMAND", title="commands")
    for verb, summary in VERBS.items():
        subparser = verbs.add_parser(verb, help=summary)
        if whole:
            verb_parser(verb, subparser)
    return parser


def join_text_flags(words: list[str]) -> list[str]:
    """argparse would take a prompt such as `--help me` or `-v` for a flag."""
    joined: list[str] = []
    rest = iter(words)
    for word in rest:
        if word == "--":
            return [*joined, word, *rest]
        value = next(rest, None) if word in ("--prompt", "--cmd", "--check") else None
        joined.append(word if value is None else f"{word}={value}")
    return joined


def dispatch(argv: list[str]) -> int:
    if not argv or argv[0] in ("-h", "--help", "help"):
        root_parser(whole=False).print_help(sys.stdout if argv else sys.stderr)
        return 0 if argv else USAGE
    verb, *rest = ["version"] if argv[0] == "--version" else argv
    if verb not in VERBS:
        raise HiveError(f"unknown command {verb}", suggestion(verb, VERBS), USAGE)
    parser, rest = verb_parser(verb), join_text_flags(rest)
    # A verb that hands arguments on says so with `parser.set_defaults(passed_on=())`.
    split = rest.index("--") if "--" in rest and parser.get_default("passed_on") is not None else len(rest)
    args = parser.parse_args(rest[:split])
    args.passed_on = tuple(rest[split + 1 :])

    from hive_sandbox.cli.context import Context

    gc.freeze()
    gc.enable()
    context = Context(dict(os.environ))
    context.shield_imports()
    if not getattr(args, "dry_run", False):
        context.recover()
    status: int = import_module(f"hive_sandbox.cli.{verb}").run(args, context)
    sys.stdout.flush()
    return status


def report(error: HiveError) -> int:
    with suppress(OSError):
        sys.stderr.write(status_line(error))
    return error.status


def interrupt(number: int, _frame: object) -> NoReturn:
    raise KeyboardInterrupt(number)


def main() -> NoReturn:
    gc.disable()
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, interrupt)
    # With a standard descriptor closed, the next file opened would take its place.
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    if "_ARGCOMPLETE" in os.environ:
        import argcomplete

        argcomplete.autocomplete(root_parser(whole=True))
    try:
        status = dispatch(sys.argv[1:])
    except HiveError as error:
        status = report(error)
    except KeyboardInterrupt as stop:
        status = 128 + (stop.args[0] if stop.args else signal.SIGINT)
    except BrokenPipeError:
        status = 128 + signal.SIGPIPE
    except OSError as error:
        from hive_sandbox.host.files import explain

        status = report(explain(error))
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):
            stream.flush()
    # Everything is closed by now, and the interpreter's own teardown would only add to the wait.
    os._exit(status)
