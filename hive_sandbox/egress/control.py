"""The network's side of one run."""

from collections.abc import Mapping
from pathlib import Path

from hive_sandbox.agents.model import Agent
from hive_sandbox.engine.podman import Podman
from hive_sandbox.engine.sandbox import Sandbox
from hive_sandbox.plan.additions import Additions
from hive_sandbox.plan.request import Request
from hive_sandbox.settings.folders import Folders
from hive_sandbox.settings.model import Settings


class Egress:
    def __init__(
        self,
        request: Request,
        agent: Agent,
        *,
        settings: Settings,
        folders: Folders,
        env: Mapping[str, str],
        secrets: Mapping[str, str],
        run_folder: Path,
    ) -> None:
        """Only looks. `env` is the host's, with `--env` and the agent's own settings laid over it."""
        self.additions = Additions()
        self.secrets = secrets
        """The variables that go in without being printed. They beat those in `additions`."""

    def start(self, podman: Podman) -> None:
        """Runs while the container starts."""

    def attach(self, sandbox: Sandbox) -> None:
        """The container is up and its command is held back. Raising stops the run."""

    def finish(self) -> tuple[str, ...]:
        """The container has ended. Returns the hosts that were blocked."""
        return ()

    def close(self) -> None:
        """Always called last."""
