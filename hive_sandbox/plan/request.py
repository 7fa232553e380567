"""What a caller wants from one run."""

from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

from hive_sandbox.agents.model import Agent
from hive_sandbox.errors import USAGE, HiveError
from hive_sandbox.settings.model import Settings
from hive_sandbox.text import suggestion


class Request(NamedTuple):
    agent: str
    workspace: Path
    """A real path."""
    command: str | None = None
    prompt: str | None = None
    """`-` has the agent read it from stdin."""
    args: tuple[str, ...] = ()
    ask: bool = False
    resume: bool = False
    model: str = ""
    events: bool = False
    env: Mapping[str, str] = MappingProxyType({})
    """Treated as secrets."""
    ssh_agent: bool = False
    allow_root: bool = False
    terminal: bool = False
    credentials: bool = True
    """False keeps out the login, the GitHub token, the SSH agent and the user's agent config."""
    signing_in: bool = False
    """Runs the agent's own login command, with none of the user's files."""
    clone_of: Path | None = None
    """The project, when `workspace` is hive's own private copy of it and needs no guards."""
    discard_writes: bool = False
    """With `clone_of`, throws away what the run writes to the workspace."""
    sessions: Path | None = None
    """Keeps conversations here, apart from the project's."""
    labels: Mapping[str, str] = MappingProxyType({})

    @property
    def project(self) -> Path:
        return self.clone_of or self.workspace

    @property
    def is_personal(self) -> bool:
        """Whether the sandbox gets the user's login, settings and conversations."""
        return self.credentials and not self.signing_in

    @property
    def is_repl(self) -> bool:
        return self.command is None and self.prompt is None and self.terminal


def find_agent(name: str, settings: Settings) -> Agent:
    if name not in settings.agents:
        raise HiveError(f"unknown agent {name}", suggestion(name, settings.agents), USAGE)
    return settings.agents[name]
