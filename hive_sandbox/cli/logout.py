import argparse

from hive_sandbox.cli.context import Context
from hive_sandbox.cli.run_flags import add_agent
from hive_sandbox.home.logins import LoginStore
from hive_sandbox.plan.request import find_agent


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "The host's own login and your conversations stay. To revoke the token, use the vendor's site."
    add_agent(parser)


def run(args: argparse.Namespace, context: Context) -> int:
    agent = find_agent(args.agent, context.user_settings)
    existed = LoginStore(agent, context.folders).forget()
    context.say(f"forgot hive's {agent.name} login" if existed else f"hive has no {agent.name} login")
    return 0
