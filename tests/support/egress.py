"""Loopback servers for the network tests, and the gateway's proxy run in the test's own process."""

import json
import select
import socket
import socketserver
import ssl
import subprocess
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

from hive_sandbox.egress import live, store
from hive_sandbox.egress.gateway.service import Service
from hive_sandbox.egress.gateway.threads import Pool
from tests.support.engine import need

NAMES = ("site.test", "other.test", "api.test", "api.anthropic.com", "localhost")
MEGABYTE = bytes(1 << 20)


def make_certificate(folder):
    """One file with a key and a self-signed certificate for NAMES."""
    path = folder / "site.pem"
    alternatives = "subjectAltName=" + ",".join(f"DNS:{name}" for name in NAMES)
    request = ["req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-days", "2"]
    output = ["-subj", "/CN=hive test", "-addext", alternatives, "-keyout", "-", "-out", "-"]
    path.write_bytes(subprocess.run([need("openssl"), *request, *output], capture_output=True, check=True).stdout)
    return path


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def gateway_of(launcher):
    """The process id of the gateway that this `hive run` started."""
    children = " ".join(path.read_text() for path in Path(f"/proc/{launcher.pid}/task").glob("*/children")).split()
    (found,) = [pid for pid in children if b"gateway.main" in Path(f"/proc/{pid}/cmdline").read_bytes()]
    return int(found)


def read_all(end):
    chunks = []
    with suppress(ConnectionResetError):
        while chunk := end.recv(1 << 16):
            chunks.append(chunk)
    return b"".join(chunks)


def read_head(end):
    head = b""
    while not head.endswith(b"\r\n\r\n") and (byte := end.recv(1)):
        head += byte
    return head


def echo(end):
    while data := end.recv(1 << 16):
        end.sendall(data)


def pipe(one, other):
    peers = {one: other, other: one}
    with suppress(OSError):
        while True:
            for end in select.select(list(peers), [], [])[0]:
                if not (data := end.recv(1 << 16)):
                    return
                peers[end].sendall(data)


class Running:
    """A server that runs for the length of a `with` block, over TLS if it has a certificate."""

    daemon_threads = True
    request_queue_size = 1024
    certificate = None

    def __enter__(self):
        self.port = self.server_address[1]
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def finish_request(self, request, address):
        request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with suppress(OSError, ValueError), ExitStack() as stack:
            if self.certificate:
                context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
                context.load_cert_chain(self.certificate)
                request = stack.enter_context(context.wrap_socket(request, server_side=True))
            self.RequestHandlerClass(request, address, self)


class Listener(Running, socketserver.ThreadingTCPServer):
    """Calls `serve` with each connection."""

    def __init__(self, serve, address="127.0.0.1", certificate=None):
        self.address_family = socket.AF_INET6 if ":" in address else socket.AF_INET
        super().__init__((address, 0), lambda end, *_: serve(end))
        self.certificate = certificate


class Site(Running, ThreadingHTTPServer):
    """Serves `files`, streams at /events and /stamps, /megabytes/N and a WebSocket that echoes. Else, `hello`."""

    def __init__(self, certificate=None, address="127.0.0.1"):
        super().__init__((address, 0), SiteHandler, bind_and_activate=False)
        # The inherited way of binding would ask DNS for the address's name.
        socketserver.TCPServer.server_bind(self)
        self.server_activate()
        self.certificate = certificate
        self.files, self.seen = {}, []
        self.connections = 0
        self.next_event, self.abandoned = threading.Semaphore(0), threading.Event()


class SiteHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def setup(self):
        super().setup()
        self.server.connections += 1

    def log_message(self, *args):
        pass

    def start(self, status, **headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()

    def do_GET(self):
        site, path = self.server, urlsplit(self.path).path
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.headers.get("Transfer-Encoding"):
            while chunk := self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2]:
                body += chunk
        site.seen.append((self.path, {name.lower(): value for name, value in self.headers.items()}, body))
        if self.headers.get("Upgrade"):
            self.start(101, Connection="Upgrade", Upgrade=self.headers["Upgrade"])
            echo(self.connection)
        elif path.endswith("/events"):
            self.start(200, Transfer_Encoding="chunked", Content_Type="text/event-stream")
            while not select.select([self.connection], [], [], 0)[0]:
                if site.next_event.acquire(timeout=0.05):
                    self.wfile.write(b"6\r\nevent\n\r\n")
            site.abandoned.set()
        elif path.endswith("/stamps"):
            self.start(200, Connection="close", Content_Type="text/event-stream")
            for _ in range(200):
                time.sleep(0.005)
                self.wfile.write(f"data: {time.time()}\n\n".encode())
        elif "/megabytes/" in path:
            count = int(path.rpartition("/")[2])
            self.start(200, Content_Length=count * len(MEGABYTE))
            for _ in range(count):
                self.wfile.write(MEGABYTE)
        else:
            kind, content = site.files.get(path, ("text/plain", b"hello"))
            self.start(200, Content_Length=len(content), Content_Type=kind)
            self.wfile.write(content if self.command != "HEAD" else b"")

    do_HEAD = do_POST = do_TRACE = do_GET


class CompanyProxy(Listener):
    """A proxy that knows no world but `routes`, from `host:port` to a loopback port. It refuses all else."""

    def __init__(self, routes, certificate=None):
        super().__init__(self.serve, certificate=certificate)
        self.routes, self.heads = routes, []

    @property
    def env(self):
        return dict.fromkeys(("HTTPS_PROXY", "http_proxy"), f"http://127.0.0.1:{self.port}")

    def serve(self, end):
        head = read_head(end)
        self.heads.append(head.decode("latin-1"))
        method, target = head.decode("latin-1").split()[:2]
        place = target if method == "CONNECT" else f"{urlsplit(target).hostname}:{urlsplit(target).port or 80}"
        if place not in self.routes:
            return end.sendall(b"HTTP/1.1 404 Not here\r\nContent-Length: 0\r\n\r\n")
        with socket.create_connection(("127.0.0.1", self.routes[place])) as server:
            end.sendall(b"HTTP/1.1 200 OK\r\n\r\n") if method == "CONNECT" else server.sendall(head)
            return pipe(end, server)


class Gateway:
    """Names resolve only through `addresses`, so nothing leaves the loopback."""

    def __init__(self, folder, allow=(), *, addresses=None, front=None, **orders):
        (folder / "shared").mkdir(parents=True)
        self.folder, self.lookups, self.addresses = folder, [], addresses or {}
        self.orders = {
            "folder": str(folder),
            "log": str(folder / "log.json"),
            "about": {},
            "port": "proxy",
            "fronts": [("front", *front)] if front else [],
            "rules": dict.fromkeys(allow, store.ALLOW),
            "trusted": [],
            "proxies": {},
            "certificates": "",
            "watched": False,
        } | orders
        self.service = Service(self.orders, self.resolve)
        self.service.start()
        self.pool = Pool()

    def resolve(self, name):
        self.lookups.append(name)
        return self.addresses.get(name, ["127.0.0.1"])

    def connect(self, data=b"", port="proxy"):
        ours, theirs = socket.socketpair()
        ours.settimeout(20)
        self.pool.spawn(self.service.handlers[port], theirs)
        if data:
            ours.sendall(data)
        return ours

    def ask(self, line, *headers, body=b"", port="proxy"):
        """The whole answer to one request."""
        head = "\r\n".join((f"{line} HTTP/1.1", "Host: unused.test", "Connection: close", *headers, "", ""))
        with self.connect(head.encode() + body, port) as end:
            return read_all(end).decode()

    def tunnel(self, target):
        end = self.connect(f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n\r\n".encode())
        assert (head := read_head(end)).startswith(b"HTTP/1.1 200"), head
        return end

    def set_rules(self, changes):
        live.order(self.folder, {"rules": self.orders["rules"] | changes})

    @contextmanager
    def watching(self):
        """Yields a function that waits for the next event of a kind, and returns its target."""
        with live.connect(self.folder, {"watch": "answering"}) as line, line.makefile() as lines:
            while not self.service.gate._watchers:
                self.log()
            yield lambda kind: next(tuple(e["target"]) for e in map(json.loads, lines) if e["event"] == kind)

    def log(self):
        live.order(self.folder, {})
        return json.loads((self.folder / "log.json").read_text())["hosts"]
