import argparse
import getpass
import sys

from hive_sandbox.agents.model import Agent, Credential
from hive_sandbox.cli.context import Context
from hive_sandbox.cli.foreground import has_terminal, run_in_foreground
from hive_sandbox.cli.run_flags import add_agent, add_sandbox_flags, flag_settings, flag_variables
from hive_sandbox.errors import USAGE, HiveError
from hive_sandbox.home.logins import LoginStore
from hive_sandbox.plan.request import Request, find_agent

MAX_KEY_LENGTH = 16_384
EXAMPLES = """examples:
  hive login claude                      the agent's own sign-in, with no browser callback
  hive login gemini --key                paste an API key
  pass show openai | hive login codex --key"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = EXAMPLES
    parser.set_defaults(passed_on=())
    add_agent(parser)
    parser.add_argument("--key", nargs="?", const="", metavar="VARIABLE", help="store a key or token, read from stdin")
    add_sandbox_flags(parser, everything=False)


def run(args: argparse.Namespace, context: Context) -> int:
    agent = find_agent(args.agent, context.user_settings)
    store = LoginStore(agent, context.folders)
    if args.key is not None or not agent.login:
        credential = read_key(agent, args.key)
        store.forget()
        store.save(credential)
    else:
        request = Request(
            agent.name,
            context.folders.user_home,
            args=args.passed_on,
            env=flag_variables(args, context),
            allow_root=args.allow_root,
            terminal=has_terminal(for_command=False),
            signing_in=True,
        )
        if agent.login.hint:
            context.say(agent.login.hint)
        status = run_in_foreground(request, flag_settings(args, context, context.user_settings), context)
        if status or not (store.shared() if agent.login.shared else store.stored()):
            raise HiveError(f"{agent.name} did not finish signing in", "Try again, or use --key.", status or 1)
        if agent.login.shared:
            store.record.unlink(missing_ok=True)
    context.say(f"signed in to {agent.name}, for every project")
    return 0


def read_key(agent: Agent, variable: str | None) -> Credential:
    known = agent.secret_variables
    if not known or (variable and variable not in known):
        hint = (
            f"It can store: {', '.join(known)}." if known else f"Set agents.{agent.name}.keyVariables in your config."
        )
        raise HiveError("--key takes the name of a variable; the key itself comes on stdin", hint, USAGE)
    variable = variable or agent.main_variable
    try:
        key = (getpass.getpass(f"{variable}: ") if sys.stdin.isatty() else sys.stdin.read(MAX_KEY_LENGTH + 1)).strip()
    except (EOFError, UnicodeDecodeError):
        key = ""
    key = key.removeprefix("\ufeff")
    if not (key and key.isascii() and key.isprintable() and " " not in key and len(key) < MAX_KEY_LENGTH):
        raise HiveError("that is not a key", "Give the key alone, on one line. Nothing has changed.", USAGE)
    return Credential({variable: key})
