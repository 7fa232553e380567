"""The gateway's proxy, in this process, against loopback servers."""

import base64
import itertools
import random
import socket
import ssl
import threading
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from hive_sandbox.egress import live, store
from hive_sandbox.egress.gateway import journal, proxy, threads, tunnel
from hive_sandbox.egress.gateway.gate import Refusal
from hive_sandbox.egress.gateway.hello import ACCESS_DENIED_ALERT
from hive_sandbox.egress.gateway.relay import readable, stop
from hive_sandbox.settings.targets import Target
from tests.support.egress import CompanyProxy, Gateway, Listener, Site, echo, make_certificate, read_all, read_head

pytestmark = pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")
OPEN = ("site.test", "127.0.0.1")


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    return make_certificate(tmp_path_factory.mktemp("tls"))


@pytest.fixture
def site():
    with Site() as server:
        yield server


@pytest.fixture
def secure_site(certificate):
    with Site(certificate) as server:
        yield server


@pytest.fixture
def make(tmp_path):
    numbers = itertools.count()
    return lambda *allow, **options: Gateway(tmp_path / str(next(numbers)), allow, **options)


def get_over_tls(end, certificate, name="site.test"):
    with ssl.create_default_context(cafile=certificate).wrap_socket(end, server_hostname=name) as secured:
        secured.sendall(b"GET / HTTP/1.1\r\nHost: x\r\nConnection: close\r\n\r\n")
        return read_all(secured)


def client_hello(name):
    outgoing, context = ssl.MemoryBIO(), ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    with suppress(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), outgoing, server_hostname=name).do_handshake()
    return outgoing.read()


def verdicts(gateway):
    return [(row["host"], row["verdict"]) for row in gateway.log()]


def test_http_goes_to_the_url_s_host_whatever_the_host_header_says(make, site):
    gateway = make(*OPEN)
    headers = ("Proxy-Authorization: x", "Content-Length: 4", "Connection: content-length, x-hop", "X-Hop: 1")
    assert gateway.ask(f"POST http://Site.Test:{site.port}/a?token=t0k3n", *headers, body=b"b0dy").endswith("hello")
    assert site.seen == [("/a?token=t0k3n", {"host": f"site.test:{site.port}", "content-length": "4"}, b"b0dy")]
    (row,) = gateway.log()
    assert row["verdict"] == "allowed" and row["sent"] > 4 and row["received"] > 5
    assert "t0k3n" not in str(row) and "b0dy" not in str(row)


def test_connections_are_kept_alive_and_each_new_host_is_judged(make, site):
    gateway = make(*OPEN)
    hosts = ("site.test", "site.test", "other.test")
    requests = "".join(f"GET http://{host}:{site.port}/ HTTP/1.1\r\nHost: site.test\r\n\r\n" for host in hosts)
    answers = read_all(gateway.connect(requests.encode()))
    assert answers.count(b"hello") == 2 and b"403 hive blocked other.test" in answers
    assert site.connections == 1 and gateway.lookups == ["site.test"]


def test_a_chunked_upload_that_expects_a_go_ahead(make, site):
    head = f"POST http://site.test:{site.port}/ HTTP/1.1\r\nHost: x\r\nExpect: 100-continue\r\n"
    with make(*OPEN).connect(f"{head}Transfer-Encoding: chunked\r\n\r\n".encode()) as end:
        assert b" 100 " in read_head(end)
        end.sendall(b"2\r\nab\r\n1\r\nc\r\n0\r\n\r\n")
        assert b" 200 " in read_head(end) and site.seen[0][2] == b"abc"


def test_events_arrive_one_by_one_and_leaving_cancels_the_request(make, site):
    with make(*OPEN).connect(f"GET http://site.test:{site.port}/events HTTP/1.1\r\nHost: x\r\n\r\n".encode()) as end:
        read_head(end)
        for _ in range(3):
            site.next_event.release()
            assert b"event" in end.recv(100)
    assert site.abandoned.wait(20)


@pytest.mark.parametrize(("protocol", "status"), [("websocket", b" 101 "), ("h2c", b" 200 ")])
def test_only_websockets_upgrade(make, site, protocol, status):
    head = f"GET http://site.test:{site.port}/ HTTP/1.1\r\nHost: x\r\nConnection: Upgrade\r\nUpgrade: {protocol}"
    with make(*OPEN).connect(f"{head}\r\n\r\n".encode()) as end:
        assert status in read_head(end)
        if protocol == "websocket":
            end.sendall(b"frame")
            assert end.recv(100) == b"frame"


def test_an_unknown_host_is_refused_with_the_command_and_never_resolved(make):
    gateway = make(*OPEN)
    status_line = gateway.ask("CONNECT secret-data.other.test:443").splitlines()[0]
    assert "403" in status_line and status_line.endswith("hive net allow secret-data.other.test")
    assert gateway.ask("GET http://other.test:8080/").endswith("hive net allow other.test:8080\n")
    assert gateway.lookups == []
    assert "hive net allow secret-data.other.test\n" in (gateway.folder / "shared/blocked.txt").read_text()


def test_an_allowed_name_does_not_lead_to_the_loopback(make, site):
    gateway = make("site.test", "*.localhost", "0.0.0.0/0")
    for host in ("site.test", "a.localhost", "127.0.0.1", "[::ffff:127.0.0.1]"):
        assert gateway.ask(f"GET http://{host}:{site.port}/").endswith(f"hive net allow 127.0.0.1:{site.port}\n")
    assert site.connections == 0


def test_only_checked_addresses_are_kept_for_dialling(make):
    """The gate alone, which opens no connection."""
    addresses = {"mixed.test": ["10.0.0.1", "198.51.100.7", "198.51.100.8"], "meta.test": ["::ffff:169.254.169.254"]}
    gateway = make("*.test", addresses=addresses)
    gateway.set_rules({"198.51.100.8": store.DENY})
    with socket.socket() as client:
        assert gateway.service.gate.admit(Target("mixed.test", 443), client, proxied=False).addresses == [
            "198.51.100.7"
        ]
        with pytest.raises(Refusal, match="private address"):
            gateway.service.gate.admit(Target("meta.test", 80), client, proxied=False)
    assert gateway.lookups == ["mixed.test", "meta.test"]


def test_a_host_that_is_down_or_unknown_is_not_called_blocked(make):
    gateway = make("*.test", "127.0.0.1", addresses={"gone.test": []})
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        assert "502 hive got no answer" in gateway.ask(f"CONNECT site.test:{closed.getsockname()[1]}")
    assert "502 hive could not resolve" in gateway.ask("CONNECT gone.test:443")
    assert gateway.log() and store.blocked_hosts(gateway.folder / "log.json") == ()


def test_tls_passes_untouched(make, secure_site, certificate):
    assert get_over_tls(make(*OPEN).tunnel(f"site.test:{secure_site.port}"), certificate).endswith(b"hello")


def in_small_records(hello):
    pieces = (hello[start : start + 40] for start in range(5, len(hello), 40))
    return b"".join(hello[:3] + len(piece).to_bytes(2) + piece for piece in pieces)


@pytest.mark.parametrize(
    ("first", "passes"),
    [
        (client_hello("SITE.test"), True),
        (in_small_records(client_hello("site.test")), True),
        (b"SSH-2.0-OpenSSH\r\n", True),
        (client_hello("other.test"), False),
        (in_small_records(client_hello("other.test")), False),
        (client_hello("site.test").replace(b"site.test", b"site\xff\x00est"), False),
        (client_hello("site.test").replace(b"site.test", b"site\xfftest"), False),
        (client_hello(None), False),
        (client_hello("site.test")[:60], False),
        (b"GET / HTTP/1.1\r\nHost: other.test\r\n\r\n", False),
    ],
    ids=itertools.count(),
)
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_the_server_name_must_match(make, monkeypatch, first, passes):
    monkeypatch.setattr(tunnel, "HELLO_SECONDS", 20 if passes else 0.5)
    with Listener(echo) as server, CompanyProxy({"site.test:443": server.port}) as company:
        gateway = make("site.test", proxies=company.env)
        with gateway.tunnel("site.test:443") as end, end.makefile("rb") as answers:
            end.sendall(first)
            assert answers.read(len(first)) == (first if passes else ACCESS_DENIED_ALERT)
    assert any(verdict == "wrong-name" for _, verdict in verdicts(gateway)) != passes


def test_a_tunnel_to_port_80_cannot_name_another_site(make, site):
    with CompanyProxy({"site.test:80": site.port}) as company:
        with make("site.test", proxies=company.env).tunnel("site.test:80") as end:
            end.sendall(
                b"GET /a HTTP/1.1\r\nHost: other.test\r\n\r\nGET http://other.test/ HTTP/1.1\r\nHost: x\r\n\r\n"
            )
            assert b"helloHTTP/1.1 400" in read_all(end)
        assert [headers["host"] for _, headers, _ in site.seen] == ["site.test"]


def test_a_server_may_speak_first_and_answer_after_a_half_close(make):
    def serve(end):
        end.sendall(b"ready ")
        end.sendall(read_all(end).upper())

    with Listener(serve) as server, make(*OPEN).tunnel(f"site.test:{server.port}") as end:
        assert end.recv(6) == b"ready "
        end.sendall(b"query")
        end.shutdown(socket.SHUT_WR)
        assert read_all(end) == b"QUERY"


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_it_chains_to_a_company_proxy(make, site, secure_site, certificate, scheme):
    routes = {"site.test:443": secure_site.port, "site.test:80": site.port}
    with CompanyProxy(routes, certificate if scheme == "https" else None) as company:
        proxies = {"ALL_PROXY": f"{scheme}://me:pa%3Ass@localhost:{company.port}"}
        gateway = make("*.test", proxies=proxies, certificates=certificate.read_text())
        assert get_over_tls(gateway.tunnel("site.test:443"), certificate).endswith(b"hello")
        assert gateway.ask("GET http://site.test/").endswith("hello")
        assert gateway.ask("GET https://site.test/").endswith("hello")
        assert "answered 404" in gateway.ask("CONNECT other.test:443")
        assert "403" in gateway.ask(f"CONNECT localhost:{company.port}")
    assert len(company.heads) == 4 and all(base64.b64encode(b"me:pa:ss").decode() in head for head in company.heads)
    assert gateway.lookups == []


@pytest.fixture
def fronted(make, secure_site, certificate):
    front = (f"https://api.test:{secure_site.port}/v1", {"stand-in": "real-key"})
    return make(*OPEN, front=front, trusted=[f"api.test:{secure_site.port}"], certificates=certificate.read_text())


def test_the_key_goes_only_into_the_api_s_own_key_headers(fronted, secure_site):
    headers = ("X-Api-Key: stand-in", "Authorization: Bearer stand-in", "Api-Key: x stand-in", "Version: stand-in")
    assert fronted.ask("GET /v1/models?q=stand-in", *headers, port="front").endswith("hello")
    fronted.ask(f"GET https://site.test:{secure_site.port}/v1/models", *headers)
    signed, unsigned = secure_site.seen
    assert [name for name, value in signed[1].items() if "real-key" in value] == ["x-api-key", "authorization"]
    assert signed[0] == "/v1/models?q=stand-in" and signed[1]["host"] == f"api.test:{secure_site.port}"
    assert "real-key" not in str(unsigned)


def test_a_websocket_to_the_api_gets_the_key_and_carries_large_frames(fronted, secure_site):
    head = (
        b"GET /v1/live HTTP/1.1\r\nHost: x\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nX-Api-Key: stand-in\r\n\r\n"
    )
    frames = random.Random(0).randbytes(5_000_000)
    with fronted.connect(head, "front") as end, end.makefile("rb") as echoed:
        assert b" 101 " in read_head(end) and secure_site.seen[0][1]["x-api-key"] == "real-key"
        threading.Thread(target=end.sendall, args=(frames,)).start()
        assert echoed.read(len(frames)) == frames


def test_past_the_limit_a_connection_is_closed_and_the_others_go_on(make, monkeypatch):
    monkeypatch.setattr(threads, "MAX_CONNECTIONS", 2)
    gateway = make(*OPEN)
    with Listener(echo) as server:
        held = [gateway.tunnel(f"site.test:{server.port}") for _ in range(2)]
        assert gateway.connect().recv(1) == b""
        for end in held:
            end.sendall(b"a")
            assert end.recv(1) == b"a"


@pytest.mark.parametrize(
    "line",
    ["TRACE /v1/x", "GET /v2/x", "GET /v1x", "GET /v1/../x", "GET /v1/%2e%2E/x", "GET /v1/..;/x", "GET //site.test/v1/",
     "GET http://site.test/v1/x", "CONNECT site.test:443"],
)  # fmt: skip
def test_the_api_s_port_leads_nowhere_else(fronted, secure_site, line):
    assert fronted.ask(line, "X-Api-Key: stand-in", port="front").startswith(("HTTP/1.1 400", "HTTP/1.1 403"))
    assert secure_site.connections == 0


def test_no_key_goes_to_a_server_with_an_untrusted_certificate(make, secure_site):
    gateway = make("api.test", "127.0.0.1", front=(f"https://api.test:{secure_site.port}", {"stand-in": "real-key"}))
    answer = gateway.ask("GET /", "X-Api-Key: stand-in", port="front")
    assert "502" in answer and "CERTIFICATE_VERIFY_FAILED" in answer and secure_site.seen == []


@pytest.mark.parametrize(("answer", "status"), [("once", 200), (store.ANSWERED, 200), (store.DENY, 403), (None, 403)])
def test_a_watched_request_is_held_until_the_answer(make, site, answer, status):
    gateway, request = make("127.0.0.1"), f"GET http://site.test:{site.port}/ HTTP/1.1\r\nHost: x\r\n\r\n".encode()
    with gateway.watching() as wait_for:
        end = gateway.connect(request)
        assert wait_for("asking") == ("site.test", site.port) and gateway.lookups == []
        if answer == "once":
            live.order(gateway.folder, {"once": ("site.test", site.port)})
        elif answer:
            gateway.set_rules({"site.test": answer})
        if answer:
            wait_for("settled")
    with end:
        assert read_head(end).startswith(b"HTTP/1.1 %d" % status)
    assert gateway.ask(f"GET http://site.test:{site.port}/").endswith("hello") == (answer == store.ANSWERED)


def test_deny_cuts_that_host_s_connections_and_no_others(make):
    gateway = make("*.test", "127.0.0.1")
    with Listener(echo) as server:
        with gateway.tunnel(f"site.test:{server.port}") as cut, gateway.tunnel(f"other.test:{server.port}") as kept:
            cut.sendall(b"a")
            assert cut.recv(1) == b"a"
            gateway.set_rules({"site.test": store.DENY})
            kept.sendall(b"b")
            assert (cut.recv(1), kept.recv(1)) == (b"", b"b")
        assert "the user denied it" in gateway.ask(f"CONNECT site.test:{server.port}")


def test_the_log_is_bounded(make, monkeypatch):
    monkeypatch.setattr(journal, "MAX_ROWS", 3)
    gateway = make()
    for number in range(10):
        gateway.ask(f"CONNECT n{number}.test:443")
    assert [(row["host"], row["connections"]) for row in gateway.log()][2:] == [("n2.test", 1), ("(others)", 7)]


@pytest.mark.parametrize(
    ("data", "status"),
    [
        (b"\x16\x03\x01\x02\x00", 400),
        (b"nonsense\r\n\r\n", 400),
        (b"GET / HTTP/1.1\r\nHost: site.test\r\n\r\n", 400),
        (b"GET ftp://site.test/ HTTP/1.1\r\nHost: x\r\n\r\n", 400),
        (b"GET http://[/ HTTP/1.1\r\nHost: x\r\n\r\n", 400),
        (b"GET http://0x7f.1/ HTTP/1.1\r\nHost: x\r\n\r\n", 400),
        (b"CONNECT site.test HTTP/1.1\r\nHost: x\r\n\r\n", 400),
        (b"CONNECT *.test:443 HTTP/1.1\r\nHost: x\r\n\r\n", 400),
        (b"CONNECT $(id).test:443 HTTP/1.1\r\nHost: x\r\n\r\n", 400),
        (b"POST http://a.test/ HTTP/1.1\r\nHost: x\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n", 400),
        (b"GET http://site.test/ HTTP/1.1\r\nX: " + b"a" * 150_000, 431),
        (b"GET http://site.test/ HTTP/1.1\r\nHost:", 408),
    ],
    ids=itertools.count(),
)
def test_a_bad_request_is_refused_and_harms_no_other(make, monkeypatch, data, status):
    gateway = make(*OPEN)
    with Listener(echo) as server, gateway.tunnel(f"site.test:{server.port}") as bystander:
        monkeypatch.setattr(proxy, "HEAD_SECONDS", 0.2 if status == 408 else 20)
        with gateway.connect(data) as end:
            assert read_all(end).startswith(b"HTTP/1.1 %d " % status)
        bystander.sendall(b"fine")
        assert bystander.recv(4) == b"fine"


@pytest.mark.parametrize("answer", [b"", b"not http\r\n\r\n", b"HTTP/1.1 101 Unasked\r\n\r\n"])
def test_a_broken_server_is_a_bad_gateway(make, answer):
    with Listener(lambda end: (read_head(end), end.sendall(answer))) as server:
        assert make(*OPEN).ask(f"GET http://site.test:{server.port}/").startswith("HTTP/1.1 502")


SEEDS = [
    b"GET http://site.test/a?b HTTP/1.1\r\nHost: x\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n",
    b"POST http://site.test/ HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\nA: b\r\n\r\n",
    b"HEAD /v1/x HTTP/1.0\r\nX-Api-Key: stand-in\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\nab",
    b"CONNECT site.test:80 HTTP/1.1\r\nHost: x\r\n\r\nGET / HTTP/1.1\r\nHost: other.test\r\n\r\n",
    b"CONNECT site.test:443 HTTP/1.1\r\nHost: x\r\n\r\n" + client_hello("site.test"),
]
splices = st.binary(max_size=3) | st.sampled_from([b"\r\n", b"@other.test", b"#", b"[", b"%00", b":0", b"\\", b" "])


@pytest.fixture
def fuzzed(make):
    # The proxy has no routes, so whatever a mutation names goes no further than it.
    with Site() as site, CompanyProxy({"site.test:80": site.port, "site.test:443": site.port}) as company:
        front = ("http://site.test/v1", {"stand-in": "real-key"})
        yield make("site.test", proxies=company.env, front=front), company


@settings(max_examples=400, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.sampled_from(SEEDS),
    st.lists(st.tuples(st.integers(0, 200), st.integers(0, 4), splices), max_size=3),
    st.sampled_from(["proxy", "front"]),
)
@example(SEEDS[0], [(20, 0, b"@other.test")], "proxy")
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_fuzzed_input_gets_http_or_nothing_and_reaches_no_other_host(fuzzed, data, edits, port):
    gateway, company = fuzzed
    for place, length, splice in edits:
        data = data[: place % len(data)] + splice + data[place % len(data) + length :]
    ours, theirs = socket.socketpair()
    with ours, theirs:
        ours.sendall(data)
        # The client hangs up once an answer has begun, or soon after sending if it is owed none.
        leaving = threading.Thread(target=lambda: (readable(ours, seconds=0.02), stop(ours, socket.SHUT_WR)))
        leaving.start()
        with suppress(OSError):
            gateway.service.handlers[port](theirs)
        theirs.close()
        leaving.join()
        answer = read_all(ours)
    assert answer[:9] in (b"", b"HTTP/1.1 ") and b"real-key" not in answer
    reached = {
        head.split()[1].removeprefix("http://").replace("/", ":").split(":")[0] for head in company.heads if head
    }
    assert reached <= {"site.test"} and gateway.lookups == []
