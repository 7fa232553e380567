"""Serves one connection from the sandbox: as an HTTP proxy, or as the front of the agent's API."""

import socket
import time
from contextlib import suppress

import h11

from hive_sandbox.egress.gateway.dialer import Dialer, login
from hive_sandbox.egress.gateway.gate import Gate, Passage, Refusal
from hive_sandbox.egress.gateway.keys import Front
from hive_sandbox.egress.gateway.peer import Headers, Peer
from hive_sandbox.egress.gateway.relay import CHUNK, readable, relay, stop
from hive_sandbox.egress.gateway.tunnel import SILENCE_SECONDS, carry_tunnel
from hive_sandbox.egress.urls import Url, parse_url
from hive_sandbox.settings.targets import Target, parse_target

HEAD_SECONDS = 5
BODY_SECONDS = 60
FIRST_BYTE_SECONDS = 10
DRAIN_SECONDS = 1
HOP_HEADERS = {
    b"connection", b"keep-alive", b"proxy-authenticate", b"proxy-authorization", b"proxy-connection", b"te",
    b"trailer", b"upgrade", b"expect", b"host",
}  # fmt: skip
FRAMING_HEADERS = {b"content-length", b"transfer-encoding"}
TO_WEBSOCKET = [(b"Connection", b"Upgrade"), (b"Upgrade", b"websocket")]


def serve_client(gate: Gate, dialer: Dialer, front: Front | None, end: socket.socket) -> None:
    Conversation(gate, dialer, front, end).run()


class Conversation:
    def __init__(self, gate: Gate, dialer: Dialer, front: Front | None, end: socket.socket) -> None:
        self.gate, self.dialer, self.front = gate, dialer, front
        self.client = Peer(end, h11.SERVER)
        self.origin = front.url if front else None
        """Where every request goes, when the client has no choice."""
        self.passage: Passage | None = None
        self.scheme = ""
        self.server: Peer | None = None

    def run(self) -> None:
        try:
            patience = FIRST_BYTE_SECONDS
            while (self.client.unread() or readable(self.client.end, seconds=patience)) and self._serve_request():
                patience = SILENCE_SECONDS
        except Refusal as refusal:
            self._refuse(refusal)
        finally:
            self._leave()

    def _serve_request(self) -> bool:
        """Returns whether another may follow."""
        request = self._from_client(HEAD_SECONDS)
        if not isinstance(request, h11.Request):
            return False
        if {name for name, _ in request.headers} >= FRAMING_HEADERS:
            raise Refusal(400, "The request states its length in two ways.")
        try:
            if request.method == b"CONNECT" and not self.origin:
                return self._connect(request)
            return self._forward(request)
        except (OSError, h11.ProtocolError) as error:
            # h11 quotes what it could not handle, which may be a header with the key.
            cause = (error.strerror or str(error)) if isinstance(error, OSError) else "it broke off, or is not HTTP"
            place = self.passage.target if self.passage else "the host"
            raise Refusal(502, f"hive got no answer from {place}: {cause}.") from None

    def _from_client(self, seconds: float) -> object:
        try:
            return self.client.next_event(seconds)
        except h11.RemoteProtocolError as error:
            raise Refusal(error.error_status_hint, "The request is malformed or too large.") from None
        except TimeoutError:
            raise Refusal(408, "The request stalled.") from None

    def _connect(self, request: h11.Request) -> bool:
        target = Target("")
        with suppress(ValueError):
            target = parse_target(request.target.decode())
        if not (target.port and target.is_single and isinstance(self._from_client(HEAD_SECONDS), h11.EndOfMessage)):
            raise Refusal(400, "CONNECT needs HOST:PORT, and no body.")
        established = h11.Response(status_code=200, headers=[], reason=b"Connection established")
        if target.port == 80:
            # Sites that share an address differ only by their Host header, so these requests are read too.
            self._admit("http", target)
            self.client.send(established)
            early, self.client = self.client.unread(), Peer(self.client.end, h11.SERVER)
            if early:
                self.client.http.receive_data(early)
            self.origin = Url("http", target)
            return True
        passage = self._admit("https", target)
        self._hang_up()
        server, inward = self.dialer.tunnel(passage)
        self.client.send(established)
        carry_tunnel(passage, server, self.client.unread(), inward)
        return False

    def _forward(self, request: h11.Request) -> bool:
        url, path = self._destination(request)
        headers = _end_to_end(request)
        if self.front:
            headers = self.front.sign(request.method, path, headers)
        headers.insert(0, (b"Host", url.authority.encode()))
        # Any other upgrade, such as to HTTP/2, would let the client name another site.
        if any(name == b"upgrade" and value.lower() == b"websocket" for name, value in request.headers):
            headers += TO_WEBSOCKET
        passage = self._admit(url.scheme, url.target)
        if url.scheme == "http" and (proxy := self.dialer.proxy("http", url.target)):
            path, headers = f"http://{url.authority}".encode() + path, headers + login(proxy)
        if not self.server or readable(self.server.end, seconds=0):
            self._hang_up()
            self.server = Peer(self.dialer.web(passage, url.scheme), h11.CLIENT)
            self.server.count_sent, self.server.count_received = passage.sent, passage.received
        server = self.server
        server.send(h11.Request(method=request.method, target=path, headers=headers))
        self._pass_body(server)
        self._pass_response(server, passage)
        if not server.can_go_on():
            self._hang_up()
        return self.client.can_go_on()

    def _destination(self, request: h11.Request) -> tuple[Url, bytes]:
        if self.origin and request.target.startswith(b"/"):
            return self.origin, request.target
        if not self.origin and request.target.lower().startswith((b"http://", b"https://")):
            with suppress(ValueError):
                url = parse_url(request.target.decode())
                return url, (url.path if url.path.startswith("/") else f"/{url.path}").encode()
        raise Refusal(400, "The request needs a path." if self.origin else "This is a proxy: give it a whole URL.")

    def _pass_body(self, server: Peer) -> None:
        if self.client.http.they_are_waiting_for_100_continue:
            self.client.send(h11.InformationalResponse(status_code=100, headers=[], reason=b"Continue"))
        # A server that hangs up on an upload has usually said why, and that answer is still passed on.
        with suppress(BrokenPipeError, ConnectionResetError):
            while isinstance(event := self._from_client(BODY_SECONDS), h11.Data):
                server.send(event)
            server.send(h11.EndOfMessage())

    def _pass_response(self, server: Peer, passage: Passage) -> None:
        client = self.client
        while isinstance(event := server.next_event(None, client.end), h11.InformationalResponse):
            if event.status_code == 101:
                headers = _end_to_end(event) + TO_WEBSOCKET
                client.send(h11.InformationalResponse(status_code=101, headers=headers, reason=event.reason))
                early = {"outward": client.unread(), "inward": server.unread()}
                return relay(client.end, server.end, **early, sent=passage.sent, received=passage.received)
        if not isinstance(event, h11.Response):
            raise ConnectionError("it hung up")
        client.send(h11.Response(status_code=event.status_code, headers=_end_to_end(event), reason=event.reason))
        while isinstance(event := server.next_event(None, client.end), h11.Data):
            client.send(event)
        return client.send(h11.EndOfMessage())

    def _admit(self, scheme: str, target: Target) -> Passage:
        if not self.passage or (self.scheme, self.passage.target) != (scheme, target):
            self._leave()
            self.passage = self.gate.admit(target, self.client.end, proxied=bool(self.dialer.proxy(scheme, target)))
            self.scheme = scheme
        if self.passage.is_cut:
            raise ConnectionAbortedError
        return self.passage

    def _hang_up(self) -> None:
        if self.passage and self.passage.server:
            self.passage.server.close()
        self.server = None

    def _leave(self) -> None:
        if self.passage:
            self.gate.release(self.passage)
        self._hang_up()
        self.passage = None

    def _refuse(self, refusal: Refusal) -> None:
        # For CONNECT, clients show at most the status line, so that carries the text too.
        text, end = refusal.text.encode("ascii", "replace"), self.client.end
        headers = [("Content-Type", "text/plain"), ("Content-Length", str(len(text) + 1)), ("Connection", "close")]
        with suppress(h11.LocalProtocolError, OSError):
            self.client.send(h11.Response(status_code=refusal.status, headers=headers, reason=text))
            self.client.send(h11.Data(data=text + b"\n"))
        # Closing with input unread would reset the connection, and the client could miss the answer.
        stop(end, socket.SHUT_WR)
        deadline = time.monotonic() + DRAIN_SECONDS
        with suppress(OSError):
            while (left := deadline - time.monotonic()) > 0 and readable(end, seconds=left) and end.recv(CHUNK):
                pass


def _end_to_end(message: h11.Request | h11.Response | h11.InformationalResponse) -> Headers:
    listed = b",".join(value for name, value in message.headers if name == b"connection").lower()
    dropped = (HOP_HEADERS | {word.strip() for word in listed.split(b",")}) - FRAMING_HEADERS
    return [(name, value) for name, value in message.headers.raw_items() if name.lower() not in dropped]
