"""Connects to a destination that the gate has admitted, directly or through the company's proxy."""

import socket
import ssl
from collections.abc import Mapping
from functools import cached_property

import certifi
import h11

from hive_sandbox.egress.gateway.gate import Passage, Refusal
from hive_sandbox.egress.gateway.peer import Headers, Peer
from hive_sandbox.egress.gateway.relay import relay
from hive_sandbox.egress.gateway.threads import in_background
from hive_sandbox.egress.urls import Url, proxy_for
from hive_sandbox.settings.targets import Target

CONNECT_SECONDS = 30
NEXT_ADDRESS_SECONDS = 4


class Dialer:
    def __init__(self, proxies: Mapping[str, str], certificates: str) -> None:
        self._proxies, self._certificates = proxies, certificates

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        context = ssl.create_default_context()
        # Python on macOS may know no authority at all.
        if not context.cert_store_stats()["x509_ca"]:
            context.load_verify_locations(certifi.where())
        if self._certificates:
            context.load_verify_locations(cadata=self._certificates)
            context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # Many inspecting proxies' certificates are sloppy.
        return context

    def proxy(self, scheme: str, target: Target) -> Url | None:
        return proxy_for(self._proxies, scheme, target)

    def tunnel(self, passage: Passage) -> tuple[socket.socket, bytes]:
        """A plain stream to the destination, and what it has said already."""
        proxy = self.proxy("https", passage.target)
        passage.server = end = self._connect(passage, proxy)
        if not proxy:
            return end, b""
        peer, authority = Peer(end, h11.CLIENT), str(passage.target).encode()
        peer.send(h11.Request(method="CONNECT", target=authority, headers=[(b"Host", authority), *login(proxy)]))
        peer.send(h11.EndOfMessage())
        answer = peer.next_event(CONNECT_SECONDS, passage.client)
        if not (isinstance(answer, h11.Response) and 200 <= answer.status_code < 300):
            status = getattr(answer, "status_code", "nothing")
            raise Refusal(502, f"The proxy {proxy.target} answered {status} for {passage.target}.")
        return end, peer.unread()

    def web(self, passage: Passage, scheme: str) -> socket.socket:
        """A stream for HTTP requests."""
        if scheme == "https":
            passage.server = self._secure(self.tunnel(passage)[0], passage.target.host)
        else:
            passage.server = self._connect(passage, self.proxy(scheme, passage.target))
        return passage.server

    def _secure(self, end: socket.socket, host: str) -> ssl.SSLSocket:
        end.settimeout(CONNECT_SECONDS)
        return self._tls.wrap_socket(end, server_hostname=host)

    def _connect(self, passage: Passage, proxy: Url | None) -> socket.socket:
        if not proxy:
            return _first_reachable(passage.addresses, passage.target.port)
        try:
            end = _first_reachable([proxy.target.host], proxy.target.port)
            return _unwrapped(self._secure(end, proxy.target.host)) if proxy.scheme == "https" else end
        except OSError as error:
            raise Refusal(502, f"hive could not reach the proxy {proxy.target}: {error.strerror or error}.") from None


def login(proxy: Url) -> Headers:
    return [(b"Proxy-Authorization", proxy.basic_credentials)] if proxy.login else []


def _first_reachable(addresses: list[str], port: int) -> socket.socket:
    address, *others = addresses
    try:
        end = socket.create_connection((address, port), NEXT_ADDRESS_SECONDS if others else CONNECT_SECONDS)
    except OSError:
        if not others:
            raise
        return _first_reachable(others, port)
    end.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    return end


def _unwrapped(secured: ssl.SSLSocket) -> socket.socket:
    """A plain socket that stands for a TLS one, since Python cannot lay TLS over TLS."""
    ours, theirs = socket.socketpair()

    def carry() -> None:
        with secured, theirs:
            relay(theirs, secured)

    in_background(carry)
    return ours
