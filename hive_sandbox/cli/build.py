import argparse

from hive_sandbox.cli.context import Context
from hive_sandbox.cli.image_targets import image_supply, named_agents
from hive_sandbox.cli.run_flags import add_agent


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "examples:\n  hive build claude\n  hive build --bootstrap      on a host that reaches no container registry"
    )
    add_agent(parser, "base", "all", default="all")
    parser.add_argument("--bootstrap", action="store_true", help="make the starting image from Debian packages")


def run(args: argparse.Namespace, context: Context) -> int:
    agents, supply = named_agents(args.agent, context), image_supply(context)
    if args.agent in ("base", "all"):
        supply.build_base(bootstrap=args.bootstrap)
    else:
        supply.ensure_base(bootstrap=args.bootstrap)
    if agents:
        supply.build_agents(agents, supply.published_versions(agents))
    context.say(f"built {', '.join(f'hive-{agent.name}' for agent in agents) or 'hive-base'}")
    return 0
