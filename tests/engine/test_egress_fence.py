"""The default mode. Packets go only to containers that these tests start; all else is read from the routes."""

import json
import os
import re
from contextlib import contextmanager

import pytest

from hive_sandbox.egress import fence
from hive_sandbox.egress.addresses import host_networks
from hive_sandbox.engine.containers import ensure_network
from hive_sandbox.engine.podman import Podman
from tests.support.user import eventually

SERVER = """
import socket, threading
def serve(listener):
    while True:
        listener.accept()[0].sendall(b"sibling")
datagrams = socket.socket(type=socket.SOCK_DGRAM)
datagrams.bind(("", 8080))
got = open("/tmp/got", "w", buffering=1)
for port in (5432, 8080):
    threading.Thread(target=serve, args=(socket.create_server(("::", port), family=10, dualstack_ipv6=True),)).start()
while True:
    print(datagrams.recv(100), file=got)
"""
PROBE = """
import socket, sys
def probe(host, port, device=""):
    family, *_, place = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
    with socket.socket(family) as end:
        end.settimeout(10)
        if device:
            end.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, device.encode())
        try:
            end.connect(place)
            return end.recv(10).decode()
        except OSError as error:
            return type(error).__name__
for line in sys.stdin:
    print(probe(*line.split()), flush=True)
"""
REFUSED = "PermissionError"


class Sibling:
    def __init__(self, user, name, network):
        self.name = name
        self.address = json.loads(user.podman("inspect", name))[0]["NetworkSettings"]["Networks"][network]["IPAddress"]
        ready = "until ss -ltn | grep -q :8080 && ! ip -6 address | grep -q tentative; do sleep 0.1; done"
        shown = user.podman("exec", name, "sh", "-c", f"{ready}; ip -6 address")
        self.link_local = re.search(r"fe80::[0-9a-f:]+", shown)[0] + "%eth0"


@contextmanager
def start_sibling(user, network="hive-net"):
    name = f"sibling-{os.urandom(4).hex()}"
    ensure_network(Podman(user.env), network, user.folders)
    user.podman("run", "-d", "--rm", f"--name={name}", f"--network={network}", "hive-base", "python3", "-c", SERVER)
    try:
        yield Sibling(user, name, network)
    finally:
        user.podman("rm", "--force", "--time=0", name)


@pytest.fixture
def sibling(user):
    with start_sibling(user) as started:
        yield started


def probe(user, places, *flags, first="", **options):
    user.write("probe.py", PROBE)
    return user.sh(f"{first}\npython3 probe.py", *flags, stdin="\n".join(places), **options).stdout.split()


def routes(user, questions, *flags, **options):
    """`ip route get` asks the kernel, and sends nothing."""
    script = "while read -r q; do ip route get $q 2>&1 | head -n 1; done"
    answers = user.sh(script, *flags, stdin="\n".join(questions) + "\n", **options).stdout.splitlines()
    verdicts = ("fenced" if "Permission denied" in a or a.startswith("local ") else a for a in answers)
    return {q: "open" if "dev eth0" in v else v for q, v in zip(questions, verdicts, strict=True)}


def test_a_sibling_is_out_of_reach_however_one_tries(user, sibling, both_engines):
    places = [f"{sibling.address} 8080", f"::ffff:{sibling.address} 8080", f"{sibling.link_local} 8080"]
    places += [f"{sibling.address} 8080 eth0", f"{sibling.link_local} 8080 eth0"]
    settle = "while ip -6 address | grep -q tentative; do sleep 0.1; done"
    assert probe(user, places, "--egress", "open", first=settle) == ["sibling"] * 5
    lift = "{ ip rule flush; ip rule add pref 1 lookup main; unshare -r ip rule flush; } 2>/dev/null"
    found = probe(user, places, first=f"{settle}; {lift}")
    assert len(found) == 5 and "sibling" not in found and "TimeoutError" not in found and found[0] == REFUSED


DATAGRAMS = """
import socket, struct, sys
place, index = (sys.argv[1], 8080), socket.if_nametoindex("eth0")
for name, option, details in (
    ("plain", None, []),
    ("bound", (socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"eth0"), []),
    ("direct", (socket.SOL_SOCKET, socket.SO_DONTROUTE, 1), []),
    ("unicast", (socket.IPPROTO_IP, 50, struct.pack("!I", index)), []),
    ("info", None, [(socket.IPPROTO_IP, 8, struct.pack("I8x", index))]),
):
    with socket.socket(type=socket.SOCK_DGRAM) as end:
        option and end.setsockopt(*option)
        try:
            end.sendmsg([f"{sys.argv[2]}-{name}".encode()], details, 0, place)
        except OSError:
            pass
__import__("time").sleep(0.2)
"""


def test_no_datagram_reaches_a_sibling(user, sibling):
    user.write("send.py", DATAGRAMS)
    for mode in ("internet", "open"):
        user.sh(f"python3 send.py {sibling.address} {mode}", "--egress", mode)
    arrived = eventually(
        lambda: (text := user.podman("exec", sibling.name, "cat", "/tmp/got")).count("open") == 5 and text
    )
    assert "internet" not in arrived


def test_allow_opens_a_sibling_by_address_or_by_name_and_port(user, sibling, both_engines):
    assert probe(user, [f"{sibling.address} 8080"], "--allow", sibling.address) == ["sibling"]
    places = [f"{sibling.name} 5432", f"{sibling.name} 8080"]
    assert probe(user, places, "--allow", f"{sibling.name}:5432") == ["sibling", REFUSED]


def test_the_routes(user, both_engines):
    own = [network[-2 if network.num_addresses > 2 else 0] for network in host_networks() if network.version == 4]
    shut = ["10.1.2.3", "10.0.2.2", "172.16.0.1", "192.168.1.1", "100.64.0.1", "169.254.169.254", "168.63.129.16"]
    shut += ["fd00::1", "fe80::1 oif eth0", "10.1.2.3 oif eth0", *map(str, own)]
    shut += ["192.168.7.7 ipproto tcp dport 22", "192.168.7.7", "100.100.100.200", "$resolver ipproto tcp dport 80"]
    opened = ["198.51.100.1", "198.51.100.1 oif eth0", "192.168.7.7 ipproto tcp dport 443", "100.100.1.1"]
    opened += ["$resolver ipproto udp dport 53", "$resolver ipproto tcp dport 53"]
    opened += ["172.20.0.1 ipproto tcp dport 3128", "172.20.0.2 ipproto tcp dport 443"]
    resolver = user.sh("awk '/^nameserver/ {print $2; exit}' /etc/resolv.conf").stdout.strip()
    expected = {q.replace("$resolver", resolver): "fenced" if q in shut else "open" for q in (*shut, *opened)}
    env = {"HTTPS_PROXY": "http://172.20.0.1:3128", "ANTHROPIC_BASE_URL": "https://172.20.0.2/api"}
    flags = ("--allow", "192.168.7.7:443", "--allow", "100.96.0.0/11")
    assert routes(user, list(expected), *flags, env=env) == expected


def test_rules_change_in_a_running_sandbox(user, sibling, both_engines):
    user.write("probe.py", PROBE)
    run = user.start("run", "claude", "--cmd", "python3 probe.py")

    def reaches(port):
        print(sibling.address, port, file=run.stdin, flush=True)
        return run.stdout.readline().strip() == "sibling"

    assert not reaches(8080)
    assert "applied to 1 running sandbox" in user.hive("net", "allow", sibling.address).stderr
    assert reaches(8080)
    user.hive("net", "deny", f"{sibling.address}:8080")
    assert not reaches(8080) and reaches(5432)
    user.hive("net", "forget", sibling.address, f"{sibling.address}:8080")
    assert not reaches(5432)
    run.communicate()


def test_the_way_back_works_under_reverse_path_filtering(user, sibling):
    """Most distributions filter so. The kernel then drops ARP requests from whatever it has no route to."""
    user.write("probe.py", PROBE)
    run = user.start("run", "claude", "--allow", f"{sibling.address}:8080", "--cmd", "echo up; python3 probe.py")
    assert run.stdout.readline() == "up\n"
    (run_folder,) = [path.parent for path in user.folders.runs.glob("*/network.json")]
    inside = ["nsenter", "--user", "--net", f"--target={(run_folder / 'pid').read_text()}"]
    user.call([*inside, "sh", "-c", "echo 2 >/proc/sys/net/ipv4/conf/all/rp_filter"])
    own = user.call([*inside, "ip", "-4", "-brief", "address", "show", "eth0"]).stdout.split()[2].partition("/")[0]
    assert "local" in user.call([*inside, "ip", "route", "get", own, "from", sibling.address, "iif", "eth0"]).stdout
    assert run.communicate(f"{sibling.address} 8080\n{sibling.address} 5432\n")[0].split() == ["sibling", REFUSED]


def test_dns_on_a_network_s_own_gateway_works(user):
    helper = user.call(["podman", "info", "--format={{.Host.NetworkBackendInfo.DNS.Path}}"], status=None)
    if helper.returncode == 0 and not helper.stdout.strip():
        pytest.skip("this Podman has no aardvark-dns")
    network = f"own-{os.urandom(4).hex()}"
    user.podman("network", "create", network)
    try:
        with start_sibling(user, network) as sibling:
            # Podman's DNS server knows this full name itself, and so asks no other.
            found = user.sh(f"getent ahostsv4 {sibling.name}.dns.podman.", env={"HIVE_NETWORK": network})
            assert found.stdout.split()[0] == sibling.address
    finally:
        user.podman("network", "rm", "--force", "--time=0", network)


def test_the_fence_holds_for_an_agent_that_is_root_and_on_ipv6(user):
    """As with --allow-root, in a network namespace that leads nowhere."""
    batch = fence.standing_rules([], "", "", root_agent=True)
    set_up = """ip link add eth0 type veth peer name far; ip link set far up; ip link set eth0 up
        ip address add 10.9.0.2/24 dev eth0; ip route add default dev eth0; ip -6 route add default dev eth0"""
    places = ("10.9.0.3", "fd00::1", "198.51.100.1", "2001:db8::1")
    ask = f"for place in {' '.join(places)}; do ip route get $place ipproto tcp >/dev/null; echo $?; done"
    lines = ("\n".join(batch[version]) for version in fence.VERSIONS)
    done = user.call(
        ["unshare", "-rn", "sh", "-c", f"{set_up}\n{fence.SCRIPT}\n{ask}", "sh", fence.SYSTEM_PATH, *lines]
    )
    assert done.stdout.split() == ["2", "2", "0", "0"] and done.stderr.count("Permission denied") == 2
