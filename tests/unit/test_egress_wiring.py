"""What a run's network is planned to be, and the pieces that need no engine."""

import socket
import subprocess
import sys
import threading
from contextlib import suppress
from ipaddress import ip_network
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hive_sandbox.agents.model import ApiKey
from hive_sandbox.agents.table import BUILT_IN
from hive_sandbox.egress import addresses, fence, indexes, openings, store
from hive_sandbox.egress.inside.multiplexer import CHUNK, DATA, HEADER, OPEN, Multiplexer
from hive_sandbox.egress.wiring import Wiring
from hive_sandbox.errors import HiveError
from hive_sandbox.plan.request import Request
from hive_sandbox.settings.model import Port, Settings

CLAUDE = BUILT_IN["claude"]


def wire(env=(), *, mode="allowlist", agent=CLAUDE, secrets=(), request=(), **settings):
    asked = Request(agent.name, Path("/project"), **dict(request))
    return Wiring(asked, agent, Settings(egress_mode=mode, **settings), {**dict(env), **asked.env}, dict(secrets))


def test_keys_become_placeholders_and_tokens_stay():
    secrets = {"ANTHROPIC_API_KEY": "k1", "ANTHROPIC_AUTH_TOKEN": "k2\n", "CLAUDE_CODE_OAUTH_TOKEN": "token"}
    wiring = wire(secrets=secrets, host_ports=(3129,))
    ((port, address, keys),) = wiring.fronts
    assert [keys.get(value, value) for value in wiring.secrets.values()] == ["k1", "k2", "token"]
    assert not {"k1", "k2"} & set(wiring.secrets.values()) and len({3129, port, wiring.proxy_port}) == 3
    assert (address, wiring.trusted) == ("https://api.anthropic.com", [])
    assert wiring.env["ANTHROPIC_BASE_URL"] == f"http://127.0.0.1:{port}"


def test_the_company_s_proxy_stays_outside_in_allowlist_mode():
    given_env = {"HTTPS_PROXY": "http://me:pw@localhost:8080", "NODE_OPTIONS": "--no-warnings"}
    wiring = wire({"https_proxy": "http://old.test"}, secrets=given_env, request={"env": given_env})
    assert set(wiring.proxies.values()) == {given_env["HTTPS_PROXY"]} and not wiring.links
    assert wiring.secrets == {"NODE_OPTIONS": "--no-warnings --require /hive/run/fetch.cjs"}


def test_proxies_and_endpoints_are_opened_without_asking():
    env = {"HTTPS_PROXY": "me:pw@proxy.test:3128", "http_proxy": "http://127.0.1.1:81", "ALL_PROXY": "::bad::"}
    env |= {"NO_PROXY": ".corp.test", "ANTHROPIC_BASE_URL": "http://localhost:4000/x"}
    wiring = wire(env, mode="internet")
    assert (wiring.trusted, list(wiring.links)) == (["proxy.test:3128"], [("127.0.1.1", 81), ("", 4000)])
    assert set(wiring.secrets) == {"HTTPS_PROXY"} and "pw" not in str(wiring.env)
    assert wiring.env["no_proxy"] == "localhost,127.0.0.1,::1,.corp.test"
    assert not wire(env, mode="none").env and not wire(env, mode="none").needs_gateway


def test_a_default_run_and_one_without_credentials_start_no_gateway():
    assert not wire(mode="internet").needs_gateway
    env = {"SSH_AUTH_SOCK": "/", "ANTHROPIC_BASE_URL": "http://localhost:4000"}
    assert not wire(env, mode="internet", request={"ssh_agent": True, "credentials": False}).needs_gateway


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"agent": CLAUDE._replace(keys=(ApiKey("K"),)), "secrets": {"K": "pw"}}, "cannot keep K outside"),
        ({"agent": BUILT_IN["copilot"], "secrets": {"COPILOT_PROVIDER_API_KEY": "pw"}}, "Set COPILOT_PROVIDER_BASE"),
        ({"secrets": {"ANTHROPIC_API_KEY": "pw\r\nX: y"}}, "no API key has"),
        ({"secrets": {"ANTHROPIC_API_KEY": "k"}, "env": {"ANTHROPIC_BASE_URL": "ftp://a"}}, "BASE_URL is not an http"),
        ({"env": {"ALL_PROXY": "socks5://me:pw@proxy.test"}}, "ALL_PROXY is not an http"),
        ({"env": {"HTTPS_PROXY": "http://me:pw#1@proxy.test"}}, "%-encoded"),
        ({"request": {"ssh_agent": True}}, "needs SSH_AUTH_SOCK"),
        ({"request": {"ssh_agent": True}, "env": {"SSH_AUTH_SOCK": "/gone"}}, "no SSH agent at /gone"),
        ({"ports": (Port(1, 80),), "host_ports": (80,)}, "port 80 is both"),
        ({"ports": (Port(1, 80), Port(1, 81))}, "published twice"),
    ],
)
def test_refusals_name_the_cause_and_no_secret(options, problem):
    with pytest.raises(HiveError, match=problem) as refused:
        wire(**options)
    assert refused.value.hint and "pw" not in str(refused.value)


def test_a_name_opens_its_private_address_but_never_metadata_nor_after_a_mere_answer(monkeypatch):
    answers = {"mirror.test": ["10.0.0.1", "169.254.169.254"], "asked.test": ["10.0.0.2"], "gone.test": []}
    monkeypatch.setattr(addresses, "resolve", answers.get)
    table = {"mirror.test": store.ALLOW, "asked.test": store.ANSWERED, "gone.test": store.ALLOW, "::1": store.ALLOW}
    found = openings.Openings(None, table, [])
    assert [line.split()[3] for line in found.rules()["4"]] == ["10.0.0.1/32"]
    assert "gone.test is no known host" in found.notices[0] and "--host-port" in found.notices[1]


def test_a_public_bridge_and_the_host_s_public_subnet_are_fenced():
    bridge = f"{int.from_bytes(bytes([198, 51, 100, 0]), sys.byteorder):08X}"
    mask = f"{int.from_bytes(bytes([255, 255, 255, 0]), sys.byteorder):08X}"
    routes = f"header\neth0 00000000 0 3 0 0 0 00000000\neth0 {bridge} 0 1 0 0 0 {mask}\n"
    batch = fence.standing_rules([ip_network("2001:db8::/64")], routes, "nameserver\nnameserver x", root_agent=False)
    assert "to 198.51.100.0/24 goto" in str(batch["4"]) and "to 2001:db8::/64 goto" in str(batch["6"])


@pytest.mark.parametrize(
    ("mode", "rules"), [("internet", ["mirror.test:443"]), ("allowlist", ["mirror.test:443", "10.0.0.1:443"])]
)
def test_doctor_allows_a_private_index_for_all_projects(user, monkeypatch, mode, rules):
    urls = ["https://mirror.test/simple", "https://public.test/", "http://proxied.test/"]
    monkeypatch.setattr(indexes, "index_addresses", lambda *_: urls)
    monkeypatch.setattr(addresses, "resolve", lambda name: ["198.51.100.1" if "public" in name else "10.0.0.1"])
    config = user.write("~/.hive/config.yaml", "# mine\n")

    def check(**settings):
        return indexes.fenced_indexes(Settings(egress_mode=mode, **settings), {"http_proxy": "p.test"}, user.folders)

    assert check(egress_allow=tuple(rules)) is None
    fault = check()
    assert not fault.blocking and "mirror.test:443" in fault.problem
    fault.fix.apply()
    assert list(store.lasting_rules(user.folders, user.project)) == rules and config.read_text() == "# mine\n"
    assert check() is None
    urls.append("http://localhost:3141/")
    assert "hostPorts: [3141]" in check().cure and check(host_ports=(3141,)) is None


def serve_frames(data):
    """Run the host's end of the multiplexer on what a sandbox sent. Returns the routes that it dialled."""
    ours, theirs = socket.socketpair()
    dialled, kept = [], []

    def dial(route):
        dialled.append([0, 1][route])
        kept.extend(socket.socketpair())
        return kept[-1]

    def send():
        with suppress(OSError):
            ours.sendall(data)
            ours.shutdown(socket.SHUT_WR)

    with ours, theirs, theirs.dup() as sink:
        threading.Thread(target=send, daemon=True).start()
        carrier = Multiplexer(theirs.fileno(), sink.fileno(), dial, 0)
        carrier.run()
    for end in kept:
        end.close()
    return dialled, carrier


frames = st.tuples(st.integers(0, 5), st.integers(0, 3), st.sampled_from([0, 1, 2, CHUNK + 1, 2**32 - 1]))


@given(st.lists(frames.map(lambda fields: HEADER.pack(*fields)) | st.binary(max_size=3), max_size=12))
def test_fuzzed_frames_open_only_the_offered_routes(pieces):
    dialled, carrier = serve_frames(b"".join(pieces))
    assert set(dialled) <= {0, 1} and len(carrier.incoming) <= sum(map(len, pieces))


def test_a_peer_that_ignores_its_window_is_dropped():
    flood = (HEADER.pack(DATA, 1, CHUNK) + bytes(CHUNK)) * 100
    dialled, carrier = serve_frames(HEADER.pack(OPEN, 1, 0) + flood + HEADER.pack(OPEN, 3, 1))
    assert dialled == [0] and len(carrier.connections[1].inbox) <= 5 * CHUNK


CONFINED = """
import ctypes, subprocess, sys
from hive_sandbox.egress.gateway import hardening
hardening.guard_memory()
hardening.confine_files([sys.argv[1] + "/log"])
if sys.platform != "linux" or ctypes.CDLL(None).syscall(444, 0, 0, 1) < 1:
    sys.exit(77)
import email.parser
for attempt in (
    lambda: open(sys.argv[1] + "/log/new", "w"), lambda: open("/etc/hosts"), lambda: open(sys.argv[1] + "/private"),
    lambda: open(sys.argv[1] + "/new", "w"), lambda: subprocess.run("true"),
):
    try:
        print(bool(attempt()))
    except PermissionError:
        print(False)
"""


def test_the_gateway_can_read_no_user_file_and_run_no_program(tmp_path):
    (tmp_path / "log").mkdir()
    (tmp_path / "private").touch()
    done = subprocess.run([sys.executable, "-P", "-c", CONFINED, tmp_path], capture_output=True, text=True)
    if done.returncode == 77:
        pytest.skip("this kernel has no Landlock")
    assert done.stdout.split() == ["True", "True", "False", "False", "False"], done.stderr
