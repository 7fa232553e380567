"""What `build`, `update` and `push` share."""

from hive_sandbox.agents.model import Agent
from hive_sandbox.cli.context import Context
from hive_sandbox.engine.images.supply import BASE, ImageSupply
from hive_sandbox.plan.request import find_agent


def image_supply(context: Context) -> ImageSupply:
    return ImageSupply(context.engine, context.user_settings, context.folders, context.say)


def named_agents(target: str, context: Context) -> list[Agent]:
    if target in ("all", BASE):
        return list(context.user_settings.agents.values()) if target == "all" else []
    return [find_agent(target, context.user_settings)]
