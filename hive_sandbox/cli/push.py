import argparse

from hive_sandbox.cli.context import Context
from hive_sandbox.cli.image_targets import image_supply, named_agents
from hive_sandbox.cli.run_flags import add_agent
from hive_sandbox.engine.images.catalog import current_images
from hive_sandbox.errors import HiveError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "example:\n  podman login ghcr.io && HIVE_REGISTRY=ghcr.io/my-org hive push"
    add_agent(parser, "all", default="all")


def run(args: argparse.Namespace, context: Context) -> int:
    agents = named_agents(args.agent, context)
    if not context.user_settings.registry:
        raise HiveError("no registry is configured", "Set HIVE_REGISTRY, or `registry` in your config.")
    supply = image_supply(context)
    images = current_images(supply.podman)
    present = [agent.name for agent in agents if agent.name in images]
    if not present:
        raise HiveError(f"there is no agent image to push for {args.agent}", "Run `hive build` first.")
    for name in present:
        print(supply.push(name))
    return 0
