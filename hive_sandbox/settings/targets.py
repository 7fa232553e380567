"""The targets of `--allow` and `egress.allow`."""

import re
from typing import NamedTuple

from hive_sandbox.settings.node import Node

MAX_LENGTH = 300
NAME = r"(?:[a-z0-9_][a-z0-9_-]{0,62}\.)*[a-z0-9_][a-z0-9_-]{0,62}"
NUMBER = r"[0-9]+|0x[0-9a-f]*"
"""Resolvers read a name that ends in one of these as an address, such as 0x7f.1."""
FORMS = "Write a host, *.domain, an address or a range, with an optional :PORT, such as db:5432 or 10.1.0.0/16."


class Target(NamedTuple):
    host: str
    """A name, `*.domain`, an address or a range, in its one canonical spelling."""
    port: int = 0
    """Zero stands for every port."""

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{host}:{self.port}" if self.port else self.host

    @property
    def is_address(self) -> bool:
        """Or a range."""
        return ":" in self.host or "/" in self.host or self.host.rpartition(".")[2].isdigit()

    @property
    def is_single(self) -> bool:
        """Whether it names one host."""
        return "*" not in self.host and "/" not in self.host

    def as_rule(self) -> "Target":
        """The rule to offer for this destination: one answer covers a site's HTTP and HTTPS."""
        return Target(self.host) if self.port in (80, 443) and not self.is_address else self


def read_target(node: Node) -> str:
    try:
        return str(parse_target(node.text()))
    except ValueError as error:
        raise node.error(f"`{node.text()[:80]}` is not a network target", str(error)) from None


def parse_target(text: str) -> Target:
    """Raises ValueError, whose text is the cure."""
    if len(text) > MAX_LENGTH:
        raise ValueError(FORMS)
    if not text.isascii():
        raise ValueError("Write an international name in its xn-- form.")
    if "://" in text:
        raise ValueError("Give the host alone, with no scheme or path, such as example.com or example.com:8443.")
    parts = re.fullmatch(r"(?:\[([^\]]*:[^\]]*)\]|([^:]*))(?::([0-9]+))?", text)
    host, port = (parts[1] or parts[2], parts[3]) if parts else (text, None)
    if port and not 0 < int(port) < 65536:
        raise ValueError("Use a port from 1 to 65535.")
    return Target(_canonical(host.lower()), int(port or 0))


def _canonical(host: str) -> str:
    if host == "*":
        raise ValueError("To allow every host, use --egress internet or --egress open.")
    name = host.removesuffix(".")
    is_name = len(name) <= 253 and re.fullmatch(NAME, name.removeprefix("*."))
    if is_name and not re.fullmatch(NUMBER, name.rpartition(".")[2]):
        return name
    if not re.fullmatch(r"[0-9a-f:.]+(/[0-9]{1,3})?", host):
        raise ValueError(FORMS)

    import ipaddress

    try:
        written = ipaddress.ip_interface(host)
    except ValueError:
        raise ValueError(FORMS) from None
    network = written.network
    if written.ip != network.network_address:
        raise ValueError(f"Write {network} for the range, or {written.ip} for the one address.")
    if mapped := getattr(written.ip, "ipv4_mapped", None):
        network = ipaddress.IPv4Network((mapped, network.prefixlen - 96))
    return str(network.network_address if network.num_addresses == 1 else network)
