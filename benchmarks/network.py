"""What the fence and the gateway cost. All traffic stays on the loopback."""

import json
from pathlib import Path

from benchmarks.harness import compare, ms, report, settle
from tests.support.egress import Listener, Site, echo, gateway_of, make_certificate
from tests.support.engine import Engine

ADDRESS = "127.0.0.2"
"""Not one of the sandbox's own localhost addresses, so it is reached through the gateway."""
CONNECTIONS = 500
MEGABYTES = 1000

CLIENT = """
import json, socket, statistics, sys, time
host, site, mirror, connections, megabytes, front = sys.argv[1], *map(int, sys.argv[2:])

def connect(port):
    end = socket.create_connection(("127.0.0.1", port) if front else (host, port))
    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return end

def head(end):
    data = b""
    while not data.endswith(b"\\r\\n\\r\\n"):
        data += end.recv(1) or sys.exit("no answer")
    assert data.split()[1] == b"200", data

def tunnel(port):
    if not front:
        return connect(port)
    end = connect(front - 1)
    end.sendall(f"CONNECT {host}:{port} HTTP/1.1\\r\\nHost: {host}\\r\\n\\r\\n".encode())
    head(end)
    return end

def download(end):
    started, left, room = time.perf_counter(), megabytes << 20, bytearray(1 << 20)
    end.sendall(f"GET /megabytes/{megabytes} HTTP/1.1\\r\\nHost: {host}\\r\\n\\r\\n".encode())
    head(end)
    while left:
        left -= end.recv_into(room) or sys.exit("cut short")
    return (megabytes << 20) / 1e6 / (time.perf_counter() - started)

def event_delay(end):
    end.sendall(f"GET /stamps HTTP/1.0\\r\\nHost: {host}\\r\\n\\r\\n".encode())
    head(end)
    delays = sorted(time.time() - float(line[6:]) for line in end.makefile("rb") if line.startswith(b"data: "))
    return statistics.median(delays), delays[len(delays) * 99 // 100]

held = [tunnel(mirror) for _ in range(connections)]
for end in held:
    end.sendall(bytes(20_000))
answered = sum(len(end.makefile("rb").read(20_000)) == 20_000 for end in held)
api = lambda: connect(front) if front else tunnel(site)
print(json.dumps([answered, download(tunnel(site)), download(api()), *event_delay(api())]), flush=True)
sys.stdin.read()
"""


def run(user):
    launches(user)
    with (
        Site(address=ADDRESS) as site,
        Listener(echo, ADDRESS) as mirror,
        Site(make_certificate(user.root)) as api,
        Engine("real").service() as url,
    ):
        rows = [
            ("no gateway, on the host", *direct(user, site, mirror)),
            ("local engine", *through_gateway(user, site, mirror, api, {})),
            ("`podman --url`", *through_gateway(user, site, mirror, api, {"CONTAINER_HOST": url})),
        ]
    header = ("Path", "Connections held", "Tunnel", "API with key", "Event delay, median / p99", "Peak memory")
    report(f"The gateway, measured while it holds {CONNECTIONS} connections", header, rows)


def launches(user):
    modes = {
        "`open`": ("--egress", "open"),
        "`internet`": (),
        "`none`": ("--egress", "none"),
        "`none` with `--host-port`": ("--egress", "none", "--host-port", 9),
        "`allowlist`": ("--egress", "allowlist"),
    }
    contestants = {name: lambda flags=flags: user.sh("true", *flags) for name, flags in modes.items()}
    times = compare(contestants, before=lambda: settle(user))
    bases = {"`internet`": "`open`", "`none` with `--host-port`": "`none`", "`allowlist`": "`none`"}
    rows = [
        (name, ms(taken), f"{ms(taken - times[bases[name]])} over {bases[name]}" if name in bases else "")
        for name, taken in times.items()
    ]
    report("A launch in each egress mode", ("Mode", "Median", "Adds"), rows)


def client_arguments(site, mirror, front):
    return [str(value) for value in (ADDRESS, site.port, mirror.port, CONNECTIONS, MEGABYTES, front)]


def cells(line):
    answered, tunnel, api, median, worst = json.loads(line)
    return answered, f"{tunnel:,.0f} MB/s", f"{api:,.0f} MB/s", f"{median * 1000:.2f} / {worst * 1000:.2f} ms"


def direct(user, site, mirror):
    return *cells(user.call(["python3", "-c", CLIENT, *client_arguments(site, mirror, 0)]).stdout), ""


def through_gateway(user, site, mirror, api, env):
    user.write("client.py", CLIENT)
    user.write("~/.hive/extra-ca.pem", api.certificate.read_text())
    env |= {"ANTHROPIC_API_KEY": "made-up", "ANTHROPIC_BASE_URL": f"https://localhost:{api.port}"}
    command = " ".join(("python3 client.py", *client_arguments(site, mirror, "${ANTHROPIC_BASE_URL##*:}")))
    launcher = user.start("run", "claude", "--egress", "allowlist", "--allow", ADDRESS, "--cmd", command, env=env)
    line = launcher.stdout.readline()
    assert line, launcher.communicate()[1]
    status = Path(f"/proc/{gateway_of(launcher)}/status").read_text()
    launcher.communicate("")
    return *cells(line), f"{int(status.partition('VmHWM:')[2].split()[0]) / 1000:.0f} MB"
