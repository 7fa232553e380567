"""Decides what a run's network needs: links, variables, and which keys stay outside. Nothing here has an effect."""

import os
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

from hive_sandbox.agents.model import Agent, ApiKey
from hive_sandbox.errors import USAGE, HiveError
from hive_sandbox.host.package_indexes import PROXY_VARIABLES
from hive_sandbox.plan.mounts import RUN_FILES
from hive_sandbox.plan.request import Request
from hive_sandbox.settings.model import Settings

if TYPE_CHECKING:
    from hive_sandbox.egress.urls import Url

SSH_AGENT_SOCKET = "/tmp/.hive-ssh-agent"
FIRST_GATEWAY_PORT = 3129
EXEMPTION_VARIABLES = ("NO_PROXY", "no_proxy")
OWN_LOOPBACK = "localhost,127.0.0.1,::1"


class Wiring:
    def __init__(
        self, request: Request, agent: Agent, settings: Settings, env: Mapping[str, str], secrets: Mapping[str, str]
    ) -> None:
        self.env: dict[str, str] = {}
        self.secrets = dict(secrets)
        self.links = dict.fromkeys(("", port) for port in settings.host_ports)
        """Loopback addresses and ports of the host that appear inside. "" is both of localhost's addresses."""
        self.published = settings.ports
        self.trusted: list[str] = []
        self.proxy_port = 0
        self.fronts: list[tuple[int, str, dict[str, str]]] = []
        """The gateway's port for an API, the API's URL, and the real key for each placeholder."""
        self.ssh_agent = _ssh_agent(env) if request.ssh_agent and request.credentials else ""
        if self.ssh_agent:
            self._set("SSH_AUTH_SOCK", SSH_AGENT_SOCKET)

        # A variable given for this run also replaces the host's twin in the other letter case.
        names = (*PROXY_VARIABLES, *EXEMPTION_VARIABLES)
        twins = {name: request.env.get(name, request.env.get(name.swapcase(), env.get(name))) for name in names}
        self.proxies = {name: value for name, value in twins.items() if value}
        if settings.egress_mode == "allowlist":
            self._through_gateway(agent, env, reach_api=request.credentials)
        elif settings.egress_mode != "none":
            self._pass_proxies()
            for key in agent.keys if request.credentials else ():
                self._reach(env.get(key.endpoint_variable, ""))
        if self.ssh_agent or self.proxy_port:
            self.env["GIT_SSH_COMMAND"] = "ssh"  # Gemini blanks core.sshCommand, which leaves git with no ssh at all.
        self._check_ports()

    @property
    def needs_gateway(self) -> bool:
        return bool(self.links or self.published or self.ssh_agent or self.proxy_port)

    def _set(self, name: str, value: str) -> None:
        self.secrets.pop(name, None)
        self.env[name] = value

    def _pass_proxies(self) -> None:
        if proxies := {name: value for name, value in self.proxies.items() if name in PROXY_VARIABLES}:
            for name, value in proxies.items():
                (self.secrets if "@" in value else self.env)[name] = value
                self._reach(value)
            exempt = self.proxies.get("no_proxy") or self.proxies.get("NO_PROXY", "")
            for name in EXEMPTION_VARIABLES:
                self._set(name, exempt if exempt == "*" else f"{OWN_LOOPBACK},{exempt}".rstrip(","))

    def _reach(self, text: str) -> None:
        """Open the way to a server that the user configured. No program can use a malformed URL, so it needs none."""
        if text:
            from hive_sandbox.egress.urls import is_loopback, parse_url

            with suppress(ValueError):
                target = parse_url(text).target
                if not is_loopback(target):
                    self.trusted.append(str(target))
                else:
                    is_other_address = target.is_address and target.host not in ("127.0.0.1", "::1", "0.0.0.0")
                    self.links[target.host if is_other_address else "", target.port] = None

    def _through_gateway(self, agent: Agent, env: Mapping[str, str], *, reach_api: bool) -> None:
        from hive_sandbox.egress.urls import proxy_variable

        for name in filter(None, (proxy_variable(self.proxies, scheme) for scheme in ("http", "https"))):
            _web_url(self.proxies[name], name)
        outside = [key for key in agent.keys if self.secrets.get(key.variable)]
        for key in agent.keys if reach_api else ():
            if all(key.endpoint_variable != other.endpoint_variable for other in outside):
                self._reach(env.get(key.endpoint_variable, ""))
        self.proxy_port = self._free_port()
        for variable in dict.fromkeys(key.endpoint_variable for key in outside):
            self._keep_outside([key for key in outside if key.endpoint_variable == variable], agent, env)
        for name in PROXY_VARIABLES:
            self._set(name, f"http://127.0.0.1:{self.proxy_port}")
        for name in EXEMPTION_VARIABLES:
            self._set(name, ",".join((OWN_LOOPBACK, *(address for address, _ in self.links if address))))
        self.env["NODE_USE_ENV_PROXY"] = "1"
        options = self.secrets if "NODE_OPTIONS" in self.secrets else self.env
        options["NODE_OPTIONS"] = f"{options.get('NODE_OPTIONS', '')} --require {RUN_FILES}/fetch.cjs".lstrip()

    def _keep_outside(self, keys: list[ApiKey], agent: Agent, env: Mapping[str, str]) -> None:
        variable, address = keys[0].endpoint_variable, env.get(keys[0].endpoint_variable) or keys[0].endpoint
        if not (variable and address):
            cure = f"Set {variable}" if variable else f"Give agents.{agent.name} an endpoint variable in your config"
            raise HiveError(
                f"cannot keep {keys[0].variable} outside the sandbox: hive does not know how to route its API",
                f"{cure}, or use --egress internet, where the key goes inside.",
            )
        url = _web_url(address, variable)
        placeholders = {}
        for key in keys:
            real = self.secrets[key.variable].strip()
            if not (real.isascii() and real.isprintable()):
                raise HiveError(f"{key.variable} holds a character that no API key has", "Copy the key again.")
            self.secrets[key.variable] = f"hive-placeholder-{os.urandom(12).hex()}"
            placeholders[self.secrets[key.variable]] = real
        port = self._free_port()
        self.fronts.append((port, address, placeholders))
        self._set(variable, f"http://127.0.0.1:{port}{url.path}")
        # The vendor's own host is allowed already, and like any allowed name may not lead to a private address.
        if address != keys[0].endpoint or url.target.host not in agent.api_hosts:
            self.trusted.append(str(url.target))

    def _free_port(self) -> int:
        taken = {self.proxy_port, *(port for _, port in self.links), *(port.sandbox for port in self.published)}
        taken |= {front[0] for front in self.fronts}
        return next(port for port in range(FIRST_GATEWAY_PORT, 65536) if port not in taken)

    def _check_ports(self) -> None:
        linked = {port for address, port in self.links if not address}
        for index, port in enumerate(self.published):
            if clash := linked & set(port):
                problem = f"port {min(clash)} is both published and taken from the host"
                raise HiveError(problem, "Use it with -p or with --host-port, not both.", USAGE)
            if any(other.host == port.host for other in self.published[:index]):
                raise HiveError(f"the host's port {port.host} is published twice", "Give each its own.", USAGE)


def _web_url(text: str, variable: str) -> "Url":
    from hive_sandbox.egress.urls import parse_url

    with suppress(ValueError):
        if (url := parse_url(text)).scheme in ("http", "https"):
            return url
    hint = "`allowlist` needs that. Write it as http://HOST:PORT, with special characters in a password %-encoded."
    raise HiveError(f"{variable} is not an http:// or https:// address", hint)


def _ssh_agent(env: Mapping[str, str]) -> str:
    path = env.get("SSH_AUTH_SOCK", "")
    if not os.path.exists(path):
        problem = f"there is no SSH agent at {path}" if path else "--ssh-agent needs SSH_AUTH_SOCK, which is not set"
        raise HiveError(problem, 'Start one with `eval "$(ssh-agent)"`, then `ssh-add`.')
    return os.path.abspath(path)
