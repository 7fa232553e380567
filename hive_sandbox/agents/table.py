"""The built-in agents. Each row lives in the file of its name."""

from collections.abc import Mapping
from types import MappingProxyType

from hive_sandbox.agents import claude, codex, copilot, gemini
from hive_sandbox.agents.model import Agent

BUILT_IN: Mapping[str, Agent] = MappingProxyType(
    {row.AGENT.name: row.AGENT for row in (claude, copilot, gemini, codex)}
)

SHARED_CONFIG = Agent(
    name="agents",
    package="",
    interactive=(),
    headless=(),
    config_folder=".agents",
    config_variables=("AGENTS_HOME",),
    projected=("*",),
    private=(".env", ".git"),
)
"""`~/.agents` is no agent, but every sandbox gets it the way it gets an agent's folder."""
