"""Ports, the SSH agent and the host's proxy."""

import hashlib
import random
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.egress import CompanyProxy, Listener, Site, echo, free_port, read_all
from tests.support.engine import need
from tests.support.user import eventually

DEV_SERVER = """
import hashlib, socket, sys, threading
def serve(listener):
    while True:
        with listener.accept()[0] as end:
            end.sendall(hashlib.sha256(end.makefile("rb").read()).hexdigest().encode())
for listener in (socket.create_server(("127.0.0.1", 3000)), socket.create_server(("::1", 3001), family=10)):
    threading.Thread(target=serve, args=(listener,), daemon=True).start()
print("up", flush=True)
sys.stdin.read()
"""


@pytest.mark.parametrize("mode", ["none", "allowlist", "internet", "open"])
def test_a_host_port_appears_inside_and_no_other(user, both_engines, mode):
    with Site() as site, Site() as other:
        urls = " ".join(f"{host}:{site.port}" for host in ("localhost", "127.0.0.1", "[::1]"))
        script = f"pkill python; curl -sS {urls}; curl -s localhost:{other.port}; echo $?"
        assert user.sh(script, "--egress", mode, "--host-port", site.port).stdout == "hello" * 3 + "7\n"


def test_a_stalled_connection_holds_up_no_other(user, both_engines):
    with Site() as site, Listener(echo, "::1") as mirror:
        user.write("data", random.Random(0).randbytes(3_000_000))
        script = f"""exec 3<>/dev/tcp/127.0.0.1/{site.port}; printf 'GET /megabytes/500 HTTP/1.0\\r\\n\\r\\n' >&3
            exec 4<>/dev/tcp/127.0.0.1/{mirror.port}; cat data >&4 & head -c 3000000 <&4 | cmp - data && echo same"""
        flags = ("--egress", "none", "--host-port", site.port, "--host-port", mirror.port)
        assert user.sh(script, *flags).stdout == "same\n"


def test_a_host_port_below_1024_listens_inside(user, both_engines):
    shown = user.sh("ss -ltnH; grep -h CapEff /proc/[0-9]*/status | sort -u", "--egress", "none", "--host-port", 81)
    assert "127.0.0.1:81 " in shown.stdout and shown.stdout.count("CapEff") == 1


@pytest.mark.parametrize("mode", ["none", "internet"])
def test_a_server_on_the_sandbox_s_localhost_is_published_on_the_loopback_only(user, both_engines, mode):
    user.write("serve.py", DEV_SERVER)
    ports = [free_port(), free_port()]
    flags = ("-p", f"{ports[0]}:3000", "-p", f"{ports[1]}:3001", "--egress", mode)
    run = user.start("run", "claude", *flags, "--cmd", "python3 serve.py")
    assert run.stdout.readline() == "up\n"

    def round_trip(number):
        data = random.Random(number).randbytes(number * 50_000)
        with socket.create_connection(("127.0.0.1", ports[number % 2]), 30) as end:
            end.sendall(data)
            end.shutdown(socket.SHUT_WR)
            return read_all(end).decode() == hashlib.sha256(data).hexdigest()

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(round_trip, range(16)))
    listening = user.call(["ss", "-ltnH", f"sport = {ports[0]}"]).stdout.splitlines()
    assert {line.split()[3].rpartition(":")[0] for line in listening} <= {"127.0.0.1", "[::1]"}
    assert f"http://localhost:{ports[0]}" in run.communicate("")[1]
    socket.create_server(("127.0.0.1", ports[0])).close()


def test_a_busy_port_stops_the_run(user, both_engines):
    with Site() as site:
        done = user.sh("touch ran", "-p", site.port, "--egress", "none", status=125)
    assert f"port {site.port}: another program is using it" in done.stderr and not (user.project / "ran").exists()


def test_the_ssh_agent_signs_but_cannot_be_changed(user, both_engines):
    user.env["SSH_AUTH_SOCK"] = path = f"{user.env['XDG_RUNTIME_DIR']}/agent"
    user.started.append(subprocess.Popen([need("ssh-agent"), "-D", "-a", path], stdout=subprocess.DEVNULL))
    user.call(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "my-key", "-f", user.root / "key"])
    eventually(lambda: not user.call(["ssh-add", user.root / "key"], status=None).returncode)

    script = "ssh-add -L >/tmp/key.pub && ssh-add -T /tmp/key.pub && echo signed; ssh-add -D || echo refused"
    assert user.sh(script, "--ssh-agent", "--egress", "none").stdout == "signed\nrefused\n"
    assert "my-key" in user.call(["ssh-add", "-l"]).stdout
    assert user.sh('echo "[$SSH_AUTH_SOCK]"; ls -A /tmp', "--egress", "none").stdout == "[]\n"


def test_a_proxy_on_the_host_s_loopback_works_and_its_password_stays_secret(user, both_engines):
    with Site() as site, CompanyProxy({"site.test:80": site.port}) as company:
        env = {"http_proxy": f"http://me:hunter2@localhost:{company.port}"}
        run, name = user.hold("curl -sS http://site.test/ >fetched", env=env)
        assert "hunter2" not in user.podman("inspect", name)
        run.communicate("")
        assert (user.project / "fetched").read_text() == "hello" and "Proxy-Authorization" in company.heads[0]
        script = f'echo "[$http_proxy]"; curl -s localhost:{company.port}; echo $?'
        assert user.sh(script, "--egress", "none", env=env).stdout == "[]\n7\n"


def test_an_api_endpoint_on_the_host_s_loopback_needs_no_flag(user, api):
    assert user.sh('curl -sS "$ANTHROPIC_BASE_URL/x"', env=api.env("claude")).stdout == "{}"


@pytest.mark.parametrize(
    ("mode", "edit", "words"),
    [
        ("internet", "s|^/usr/sbin:.*|/nowhere|", "iproute2 in the image"),
        ("internet", "s|prohibit|nonsense|", "cannot apply the network fence"),
        ("allowlist", "s|^python3$|&-gone|", "no python3"),
    ],
)
def test_a_fence_or_relay_that_cannot_start_stops_the_run(user, engine, service_url, mode, edit, words):
    """The wrapper makes `podman exec` look for a program where it is not, or hands `ip` a bad rule."""
    edited = f'for word; do shift; set -- "$@" "$(printf %s "$word" | sed \'{edit}\')"; done'
    user.write("~/bin/podman", f'#!/bin/sh\n[ "$3" = exec ] && {edited}\nexec {engine.bin}/podman "$@"\n', 0o755)
    env = {"CONTAINER_HOST": service_url, "PATH": f"{user.home}/bin:{user.env['PATH']}"}
    assert words in user.sh("touch ran", "--egress", mode, env=env, status=125).stderr
    assert not (user.project / "ran").exists()
