"""Which addresses are out of a sandbox's reach, and what names stand for."""

import socket
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from ipaddress import IPv4Network, IPv6Network, ip_network

import ifaddr

Network = IPv4Network | IPv6Network
Resolver = Callable[[str], list[str]]

SENSITIVE = tuple(map(ip_network, (
    "0.0.0.0/8", "127.0.0.0/8", "::/127",  # the host itself
    "169.254.0.0/16", "fe80::/10",  # link-local, where most clouds keep their metadata service
    "100.100.100.200/32", "168.63.129.16/32", "fd00:ec2::254/128",  # and where the others do
)))  # fmt: skip
"""A wider range that happens to contain one of these does not open it."""
LOCAL = tuple(map(ip_network, (
    "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "192.0.0.0/24", "224.0.0.0/3",
    "fc00::/7", "fec0::/10", "ff00::/8", "64:ff9b:1::/48",
)))  # fmt: skip
STAND_INS = ip_network("198.18.0.0/15")
"""Some VPN clients answer every public name from this range, so it is no LAN."""
CARRY_IPV4 = tuple(map(ip_network, ("::ffff:0:0/96", "64:ff9b::/96")))
RESOLVE_SECONDS = 3


def within(inner: Network, outer: Network) -> bool:
    return inner.network_address in outer and inner.prefixlen >= outer.prefixlen


def host_networks() -> list[Network]:
    """The host's own addresses and the subnets that it is on, which may be public."""
    found: list[Network] = []
    for adapter in ifaddr.get_adapters():
        for entry in adapter.ips:
            own = ip_network(entry.ip if isinstance(entry.ip, str) else entry.ip[0])
            subnet = own.supernet(new_prefix=entry.network_prefix)
            # A tunnel can claim half of the internet as its subnet.
            is_lan = subnet.prefixlen >= own.max_prefixlen // 4 and not within(own, STAND_INS)
            found.append(subnet if is_lan else own)
    return found


def as_network(address: str) -> Network:
    """One address. An IPv6 address that carries an IPv4 one counts as that."""
    network = ip_network(address.partition("%")[0])
    if any(within(network, carrier) for carrier in CARRY_IPV4):
        return IPv4Network(network.network_address.packed[-4:])
    return network


def is_fenced(address: Network, own: Iterable[Network]) -> bool:
    return any(within(address, fenced) for fenced in (*SENSITIVE, *LOCAL, *own))


def opens(rule: Network, address: Network) -> bool:
    return within(address, rule) and all(within(rule, kept) for kept in SENSITIVE if within(address, kept))


def resolve(name: str) -> list[str]:
    """The host's answer, IPv4 first. It is empty when there is none."""
    with suppress(OSError):
        found = socket.getaddrinfo(name.encode(), None, type=socket.SOCK_STREAM)
        return list(dict.fromkeys(str(entry[4][0]) for entry in sorted(found, key=lambda entry: entry[0])))
    return []


def resolve_all(names: Iterable[str], resolver: Resolver) -> Callable[[], dict[str, list[str]]]:
    """Start to resolve names side by side. The result waits for them, but not for long."""
    found: dict[str, list[str]] = {name: [] for name in names}
    threads = [threading.Thread(target=lambda n: found[n].extend(resolver(n)), args=(n,), daemon=True) for n in found]
    for thread in threads:
        thread.start()
    deadline = time.monotonic() + RESOLVE_SECONDS

    def result() -> dict[str, list[str]]:
        for thread in threads:
            thread.join(max(deadline - time.monotonic(), 0))
        return {name: list(addresses) for name, addresses in found.items()}

    return result
