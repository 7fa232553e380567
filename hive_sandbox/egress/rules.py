"""Matches a destination against allow and deny targets."""

from collections.abc import Iterable, Mapping
from ipaddress import ip_network

from hive_sandbox.egress.addresses import Network, as_network, opens, within
from hive_sandbox.egress.store import DENY
from hive_sandbox.settings.targets import Target, parse_target


class TargetSet:
    def __init__(self, targets: Iterable[str]) -> None:
        self.targets = [parse_target(text) for text in targets]
        self.names = {target for target in self.targets if not target.is_address}
        self.ranges = [(ip_network(target.host), target.port) for target in self.targets if target.is_address]

    def covers(self, wanted: Target) -> bool:
        if wanted.is_address:
            return any(within(as_network(wanted.host), network) for network in self.ranges_on(wanted.port))
        labels = wanted.host.split(".")
        patterns = (wanted.host, *("*." + ".".join(labels[start:]) for start in range(1, len(labels))))
        return any(Target(pattern, port) in self.names for pattern in patterns for port in (0, wanted.port))

    def ranges_on(self, port: int) -> list[Network]:
        return [network for network, only_port in self.ranges if only_port in (0, port)]


class Rules:
    """A deny beats every allow that overlaps it."""

    def __init__(self, table: Mapping[str, str]) -> None:
        self.denied = TargetSet(target for target, verdict in table.items() if verdict == DENY)
        self.allowed = TargetSet(target for target, verdict in table.items() if verdict != DENY)

    def allows(self, wanted: Target, *, is_granted: bool = False) -> bool:
        """`is_granted` stands for an allow from outside these rules."""
        return (is_granted or self.allowed.covers(wanted)) and not self.denied.covers(wanted)

    def opens(self, address: str, port: int) -> bool:
        """Whether a rule for addresses lifts the fence here. No rule for a name does."""
        return any(opens(network, as_network(address)) for network in self.allowed.ranges_on(port))
