import argparse

from hive_sandbox.cli.context import Context
from hive_sandbox.cli.image_targets import image_supply, named_agents
from hive_sandbox.cli.run_flags import add_agent
from hive_sandbox.engine.images.catalog import current_images
from hive_sandbox.engine.images.supply import BASE
from hive_sandbox.plan import names


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "examples:\n  hive update                 every image that you have\n  hive update codex --force"
    add_agent(parser, "base", "all", default="all")
    parser.add_argument("--force", action="store_true", help="rebuild even if nothing has moved")


def run(args: argparse.Namespace, context: Context) -> int:
    agents, supply = named_agents(args.agent, context), image_supply(context)
    before = current_images(supply.podman)
    agents = [agent for agent in agents if agent.name in before or args.agent != "all"]
    for agent in [agent for agent in agents if agent.name in before and before[agent.name].origin == "custom"]:
        print(f"{agent.name}: your own image, left as it is; `hive build {agent.name}` replaces it")
        agents.remove(agent)

    base = before.get(BASE)
    forced = args.force and args.agent in (BASE, "all") and base and base.origin != "custom"
    is_needed = args.agent == BASE or any(agent.name not in before for agent in agents)
    if forced or (supply.why_outdated(base, None) if base else is_needed):
        supply.build_base(bootstrap=False)
        base = current_images(supply.podman)[BASE]
        print("base: refreshed")
    elif base:
        print("base: up to date")
    elif not agents:
        context.say("there is no image of hive's to update; `hive build` makes them")
    if not agents:
        return 0

    published = supply.published_versions(agents, names.image(BASE if base else agents[0].name))
    moved = [
        agent
        for agent in agents
        if args.force
        or agent.name not in before
        or supply.why_outdated(before[agent.name], base, published[agent.name])
    ]
    supply.build_agents(moved, published)
    for agent in agents:
        old = before[agent.name].version if agent.name in before else "none"
        print(
            f"{agent.name}: {old} -> {published[agent.name]}"
            if agent in moved
            else f"{agent.name}: {old} is up to date"
        )
    return 0
