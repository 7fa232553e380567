"""The address fence: routing rules in the sandbox's network namespace, which nothing inside may change."""

import socket
import struct
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from ipaddress import IPv4Network, ip_network

from hive_sandbox.egress.addresses import LOCAL, SENSITIVE, Network, within
from hive_sandbox.engine.podman import Podman
from hive_sandbox.errors import HiveError
from hive_sandbox.host import process

# The rules' priorities. The first that matches decides.
ROOT_AGENT, KERNEL, TOP, DNS, DENIED, NARROW, KEPT_SHUT, WIDE, FENCED, PASS, BOUND, REFUSE = range(10, 130, 10)
SELF_TABLE = 101
TRANSPORTS = (1, 6, 17, 33, 58, 115, 132, 136)
"""The IP protocols that a process without capabilities can speak."""
NO_SUCH_PORT = 65535
"""Routing rules cannot match it, so allowing it opens nothing and denying it shuts the whole address."""
VERSIONS = ("4", "6")
SCRIPT = """PATH=$1; command -v ip >/dev/null || exit 127
printf '%s\\n' "$2" | ip -4 -batch - || exit
[ ! -e /proc/net/if_inet6 ] || printf '%s\\n' "$3" | ip -6 -batch -"""
SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
APPLY_SECONDS = 60

Rule = tuple[Network, str]
Batch = dict[str, list[str]]
"""Lines by IP version."""


def standing_rules(own: Iterable[Network], routes: str, resolv_conf: str, *, root_agent: bool) -> Batch:
    """The commands that put the fence up. `own` are the host's networks; the texts come from the sandbox."""
    devices, subnets = _links(routes)
    beyond = [net for net in (*own, *subnets) if not any(within(net, known) for known in (*LOCAL, *SENSITIVE))]
    rules = [_refuse(KEPT_SHUT, network) for network in SENSITIVE]
    rules += [_refuse(FENCED, network) for network in (*LOCAL, *beyond)]
    rules += [rule for server in _name_servers(resolv_conf) for rule in _on_port(_permit(DNS, server), 53)]
    frame = [
        f"rule add pref {PASS} lookup main",
        # When no route is found for a socket that is bound to a device, the kernel sends on that device anyway.
        # So such a socket does get a route: one that leads back to the sandbox itself.
        *(f"rule add pref {BOUND} oif {device} lookup {SELF_TABLE}" for device in devices),
        f"rule add pref {REFUSE} prohibit",
        # The kernel checks the way back for what it receives, as user 0. Refusing that would drop ARP requests.
        f"rule add pref {TOP} nop",
        f"rule add pref {KERNEL} uidrange 0-0 lookup main",
        *(f"rule add pref {ROOT_AGENT} ipproto {number} goto {TOP}" for number in TRANSPORTS if root_agent),
    ]
    batch = {version: [*frame, *(f"rule add {line}" for line in lines)] for version, lines in _sort(rules).items()}
    batch["4"] += [f"route append local default dev {device} table {SELF_TABLE}" for device in devices]
    return batch


def opening_rules(allowed: Iterable[tuple[Network, int]], denied: Iterable[tuple[Network, int]]) -> Batch:
    """The rules that can change during a run. Port zero is every port."""
    rules = []
    for network, port in denied:
        rules += [rule for part in _parts(network) for rule in _on_port(_refuse(DENIED, part), port % NO_SUCH_PORT)]
    for network, port in allowed:
        priority = NARROW if any(within(network, kept) for kept in SENSITIVE) else WIDE
        if port != NO_SUCH_PORT:
            rules += [rule for part in _parts(network) for rule in _on_port(_permit(priority, part), port)]
    return _sort(rules)


def difference(old: Mapping[str, list[str]], new: Batch) -> Batch:
    """The commands that lead from one set of opening rules to another, with no gap between."""
    return {
        version: [
            *(f"rule add {line}" for line in new[version] if line not in old.get(version, ())),
            *(f"rule del {line}" for line in old.get(version, ()) if line not in new[version]),
        ]
        for version in VERSIONS
    }


def apply(podman: Podman, container: str, pid: int | None, batch: Batch) -> None:
    # The system's folders come first, since the user's PATH may lead into a workspace.
    path = f"{SYSTEM_PATH}:{podman.env['PATH']}" if pid else SYSTEM_PATH
    script = ("/bin/sh", "-c", SCRIPT, "hive-fence", path, *("\n".join(batch[version]) for version in VERSIONS))
    if pid:
        enter = ("nsenter", f"--target={pid}", "--net", *(() if podman.is_rootful() else ("--user",)))
        done = process.run([*enter, *script], env={"PATH": path}, cwd="/", timeout=APPLY_SECONDS)
    else:
        enter = ("exec", "--privileged", "--user=0:0", "--workdir=/", container)
        done = podman.attempt(*enter, *script, timeout=APPLY_SECONDS)
    if not done.ok:
        from hive_sandbox.engine.diagnosis import last_words

        other = "or use --egress allowlist, none or open."
        if done.status == 127:
            place = "on this machine" if pid else "in the image"
            raise HiveError(f"the network fence needs the `ip` program {place}", f"Install iproute2 {place}, {other}")
        hint = f"It needs iproute2, and Linux 4.17 or later with policy routing. Fix that, {other}"
        raise HiveError(f"cannot apply the network fence: {last_words(done.complaint)}", hint)


def _refuse(priority: int, network: Network) -> Rule:
    return network, f"pref {priority} to {network} goto {BOUND}"


def _permit(priority: int, network: Network) -> Rule:
    return network, f"pref {priority} to {network} lookup main"


def _on_port(rule: Rule, port: int) -> list[Rule]:
    network, line = rule
    # The two kinds have different tags, since `rule del` takes a missing port for "any" and could hit a neighbour.
    if not port:
        return [(network, f"{line} protocol 100")]
    return [(network, f"{line} ipproto {number} dport {port} protocol 101") for number in (6, 17)]


def _parts(network: Network) -> list[Network]:
    """`rule del` would also take a /0 for "any"."""
    return [network] if network.prefixlen else list(network.subnets())


def _sort(rules: list[Rule]) -> Batch:
    return {v: list(dict.fromkeys(line for network, line in rules if network.version == int(v))) for v in VERSIONS}


def _links(routes: str) -> tuple[list[str], list[Network]]:
    """The devices in `/proc/net/route`, and the subnets that they are on."""
    rows = [row for row in map(str.split, routes.splitlines()[1:]) if len(row) >= 8]

    def address(text: str) -> str:
        return socket.inet_ntoa(struct.pack("=I", int(text, 16)))

    subnets: list[Network] = [IPv4Network(f"{address(r[1])}/{address(r[7])}") for r in rows if int(r[7], 16)]
    return list(dict.fromkeys(row[0] for row in rows)) or ["eth0"], subnets


def _name_servers(resolv_conf: str) -> Iterator[Network]:
    for words in map(str.split, resolv_conf.splitlines()):
        if words[:1] == ["nameserver"]:
            with suppress(ValueError, IndexError):
                yield ip_network(words[1].partition("%")[0])
