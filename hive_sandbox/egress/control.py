"""The network's side of one run."""

import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hive_sandbox.agents.model import Agent
from hive_sandbox.egress import store, wording
from hive_sandbox.egress.wiring import Wiring
from hive_sandbox.engine.podman import Podman
from hive_sandbox.engine.sandbox import Sandbox
from hive_sandbox.host.files import is_locked, private_folder
from hive_sandbox.plan.additions import Additions
from hive_sandbox.plan.mounts import Mount
from hive_sandbox.plan.request import Request
from hive_sandbox.settings.folders import Folders
from hive_sandbox.settings.model import Settings

if TYPE_CHECKING:
    from hive_sandbox.egress.addresses import Network
    from hive_sandbox.egress.gateway_process import GatewayProcess
    from hive_sandbox.egress.openings import Openings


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
        self._agent, self._folders, self._env, self._folder = agent, folders, env, run_folder
        self._wiring = wiring = Wiring(request, agent, settings, env, secrets)
        self._mode = mode = settings.egress_mode
        self._has_rules = mode in ("internet", "allowlist")
        built_in = [host if ":" in host else f"{host}:443" for host in agent.api_hosts if mode == "allowlist"]
        self._record = store.RunRecord(
            str(request.project), mode, [*built_in, *settings.egress_allow], wiring.trusted, {}
        )
        self._rules = store.effective_rules(folders, self._record) if self._has_rules else {}
        self._gateway: GatewayProcess | None = None
        self._openings: Openings | None = None
        self._own_networks: list[Network] = []
        self._log: Path | None = None

        # A name without a dot may be a container's, which no DNS server knows.
        names_container = any("." not in target and rule == store.ALLOW for target, rule in self._rules.items())
        self._hosts = run_folder / "hosts" if mode == "internet" and names_container else None
        self.additions = Additions(
            mounts=(Mount("read-only", self._hosts, "/etc/hosts"),) if self._hosts else (),
            env=wiring.env,
            notices=tuple(wording.notices(settings, wiring)),
            note=tuple(wording.agent_note(settings, wiring)),
        )
        self.secrets: Mapping[str, str] = wiring.secrets
        """The variables that go in without being printed. They beat those in `additions`."""

    def stage_mounts(self) -> None:
        """Write what must exist before the container is created."""
        if self._hosts:
            self._hosts.touch(0o644)

    def start(self, podman: Podman) -> None:
        """Runs while the container starts."""
        wiring = self._wiring
        if wiring.needs_gateway:
            from hive_sandbox.egress.gateway_process import GatewayProcess

            orders = {"links": list(wiring.links), "published": wiring.published, "ssh_agent": wiring.ssh_agent}
            self._gateway = GatewayProcess(podman, orders | {"proxy": wiring.proxy_port and self._proxy_orders()})
        if wiring.proxy_port or wiring.ssh_agent:
            from hive_sandbox.egress.client_files import stage_client_files

            stage_client_files(self._folder / "shared", wiring.proxy_port)
        if self._mode == "internet":
            from hive_sandbox.egress.addresses import host_networks
            from hive_sandbox.egress.openings import Openings

            self._openings = Openings(podman, self._rules, wiring.trusted)
            self._own_networks = host_networks()
            if self._hosts:
                from hive_sandbox.egress.client_files import write_hosts

                write_hosts(self._hosts, self._openings.containers)

    def attach(self, sandbox: Sandbox) -> tuple[str, ...]:
        """The container is up and its command is held back. Raising stops the run. Returns notices."""
        record = self._record._replace(pid=sandbox.pid)
        if self._openings:
            record = record._replace(openings=self._raise_fence(sandbox, self._openings))
        if self._gateway:
            self._gateway.attach(sandbox)
        if self._has_rules:
            # From here on `hive net` sees this run. A change that it made during the start is caught up on.
            store.write_run(self._folder, record)
            if store.effective_rules(self._folders, record) != self._rules:
                from hive_sandbox.egress.live import refresh

                refresh(sandbox.podman, self._folders, self._folder)
        return tuple(self._openings.notices) if self._openings else ()

    def finish(self) -> tuple[str, ...]:
        """The container has ended. Returns the hosts that were blocked."""
        store.record_file(self._folder).unlink(missing_ok=True)
        if not (self._gateway and self._log):
            return ()
        self._gateway.stop()
        return store.blocked_hosts(self._log)

    def close(self) -> None:
        """Always called last."""
        store.record_file(self._folder).unlink(missing_ok=True)
        if self._gateway:
            self._gateway.close()

    def _raise_fence(self, sandbox: Sandbox, openings: "Openings") -> dict[str, list[str]]:
        from hive_sandbox.egress import fence

        batch = fence.standing_rules(
            self._own_networks, sandbox.routes, sandbox.resolv_conf, root_agent=os.getuid() == 0
        )
        opened = openings.rules()
        for version, lines in fence.difference({}, opened).items():
            batch[version] += lines
        fence.apply(sandbox.podman, sandbox.name, sandbox.pid, batch)
        return opened

    def _proxy_orders(self) -> dict[str, Any]:
        from hive_sandbox.host.certificates import extra_certificates

        logs = private_folder(store.log_folder(self._folders, Path(self._record.project)))
        store.drop_old_logs(logs)
        started = time.time()
        self._log = logs / f"{started * 1000:.0f}-{self._folder.name}.json"
        return {
            "port": self._wiring.proxy_port,
            "fronts": self._wiring.fronts,
            "proxies": self._wiring.proxies,
            "certificates": extra_certificates(self._env, self._folders).decode("ascii", "ignore"),
            "rules": self._rules,
            "trusted": self._wiring.trusted,
            "watched": is_locked(store.watch_lock(self._folders)),
            "folder": str(self._folder),
            "log": str(self._log),
            "about": {"run": self._folder.name, "agent": self._agent.name, "started": started},
        }
