"""What the agent and the user are told about a run's network."""

from collections.abc import Iterator

from hive_sandbox.egress.wiring import Wiring
from hive_sandbox.plan.mounts import RUN_FILES
from hive_sandbox.settings.model import Settings

REFUSALS_FILE = "blocked.txt"
BY_MODE = {
    "none": "There is no network.",
    "open": "The network is open.",
    "internet": (
        "The internet is open. Private addresses, the host and other containers are fenced off: a connection to one "
        "fails at once, with `Permission denied` or `Couldn't connect`. That includes company package mirrors. "
        "The user opens one with `hive net allow HOST`, on the host."
    ),
    "allowlist": (
        "The only way out is the proxy in HTTPS_PROXY, which lets allowed hosts through; there is no DNS. "
        f"A 403 from it means that the host is blocked, and {RUN_FILES}/{REFUSALS_FILE} says why. "
        "The user opens one with `hive net allow HOST`, on the host, and then you can retry."
    ),
}


def agent_note(settings: Settings, wiring: Wiring) -> Iterator[str]:
    yield BY_MODE[settings.egress_mode]
    if settings.host_ports:
        yield f"These localhost ports lead to the host: {', '.join(map(str, settings.host_ports))}."
    for port in settings.ports:
        yield f"The user sees a server on your port {port.sandbox} at localhost:{port.host}."
    if not settings.ports:
        yield "The user can reach a server of yours only after starting hive with `-p PORT`."
    if wiring.ssh_agent:
        yield "The user's SSH agent is available."


def notices(settings: Settings, wiring: Wiring) -> Iterator[str]:
    for port in settings.ports:
        yield f"the sandbox's port {port.sandbox} is at http://localhost:{port.host}"
    if wiring.ssh_agent:
        yield "the sandbox can sign with every key in your SSH agent"
    if "--allow" in settings.sources.get("egress.allow", ""):
        if settings.egress_mode == "none":
            yield "--allow has no effect with --egress none"
        elif settings.egress_mode == "internet" and any("*" in target for target in settings.egress_allow):
            yield "*.domain opens no private address; name the host or its range. To limit hosts: --egress allowlist"
