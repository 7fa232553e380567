"""Turns a run's rules into the addresses that its fence lets through."""

import json
from collections.abc import Sequence
from ipaddress import ip_network

from hive_sandbox.egress import addresses, fence
from hive_sandbox.egress.addresses import SENSITIVE, Network, as_network, within
from hive_sandbox.egress.rules import Rules, TargetSet
from hive_sandbox.egress.store import ANSWERED, Table
from hive_sandbox.engine.podman import Podman


class Openings:
    """Creating one starts the look-ups, and `rules` waits for them."""

    def __init__(self, podman: Podman, table: Table, trusted: Sequence[str]) -> None:
        self._rules = Rules({target: verdict for target, verdict in table.items() if verdict != ANSWERED})
        self._trusted = TargetSet(trusted)
        wanted = (*self._rules.allowed.names, *self._trusted.names)
        self._names = sorted({t for t in wanted if t.is_single and not self._rules.denied.covers(t)})
        hosts = {target.host for target in self._names}
        self.containers = _container_addresses(podman, sorted(host for host in hosts if "." not in host))
        self._answers = addresses.resolve_all(hosts - self.containers.keys(), addresses.resolve)
        self.notices: list[str] = []

    def rules(self) -> fence.Batch:
        found = self._answers() | self.containers
        allowed: list[tuple[Network, int]] = [*self._rules.allowed.ranges, *self._trusted.ranges]
        for target in self._names:
            networks = [as_network(address) for address in found[target.host]]
            # Whoever answers for a name must not be able to point it at the cloud's metadata service.
            usable = [network for network in networks if not any(within(network, kept) for kept in SENSITIVE)]
            allowed += [(network, target.port) for network in usable]
            if not networks and target in self._rules.allowed.names:
                self.notices.append(f"{target.host} is no known host or running container, so it opens no address")
        for target in self._rules.allowed.targets:
            places = [target.host] if target.is_address else found.get(target.host, ())
            if any(ip_network(place.partition("%")[0]).is_loopback for place in places):
                self.notices.append(f"{target} is on the host's loopback, which only --host-port reaches")
        return fence.opening_rules(allowed, self._rules.denied.ranges)


def _container_addresses(podman: Podman, names: list[str]) -> dict[str, list[str]]:
    # Podman prints what it found even when some names are no container's.
    rows = json.loads(podman.attempt("container", "inspect", "--", *names).text or "[]") if names else ()
    return {
        row["Name"]: [
            address
            for network in (row["NetworkSettings"].get("Networks") or {}).values()
            for address in (network["IPAddress"], network["GlobalIPv6Address"])
            if address
        ]
        for row in rows
        if row["Name"] in names  # It also takes a name such as `db` for the start of an id.
    }
