"""The network's side of one run."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from hive_sandbox.agents.model import Agent
from hive_sandbox.engine.podman import Podman
from hive_sandbox.engine.sandbox import Sandbox
from hive_sandbox.plan.additions import Additions
from hive_sandbox.plan.request import Request
from hive_sandbox.settings.folders import Folders
from hive_sandbox.settings.model import Settings

if TYPE_CHECKING:
    from hive_sandbox.egress.gateway_process import GatewayProcess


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
        self._settings = settings
        self._gateway: GatewayProcess | None = None
        self.secrets = secrets
        """The variables that go in without being printed. They beat those in `additions`."""

    def stage_mounts(self) -> None:
        """Write what must exist before the container is created."""

    def start(self, podman: Podman) -> None:
        """Runs while the container starts."""
        if self._settings.host_ports or self._settings.ports:
            from hive_sandbox.egress.gateway_process import GatewayProcess

            links = [("", port) for port in self._settings.host_ports]
            self._gateway = GatewayProcess(podman, {"links": links, "published": self._settings.ports, "ssh_agent": ""})

    def attach(self, sandbox: Sandbox) -> None:
        """The container is up and its command is held back. Raising stops the run."""
        if self._gateway:
            self._gateway.attach(sandbox)

    def finish(self) -> tuple[str, ...]:
        """The container has ended. Returns the hosts that were blocked."""
        return ()

    def close(self) -> None:
        """Always called last."""
        if self._gateway:
            self._gateway.close()
