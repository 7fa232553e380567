"""One feature's share of a launch plan."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

from hive_sandbox.plan.mounts import Mount


class Additions(NamedTuple):
    mounts: tuple[Mount, ...] = ()
    env: Mapping[str, str] = MappingProxyType({})
    """Values that are safe to print."""
    git_config: Mapping[str, str] = MappingProxyType({})
    """Overrides every git config file inside."""
    notices: tuple[str, ...] = ()
    """Status lines for the user."""
    note: tuple[str, ...] = ()
    """Sentences for the agent, on what its sandbox allows."""


def git_config_variables(config: Mapping[str, str]) -> dict[str, str]:
    """Git settings as the variables that outrank every config file."""
    env = {"GIT_CONFIG_COUNT": str(len(config))}
    for index, (key, value) in enumerate(config.items()):
        env |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
    return env
