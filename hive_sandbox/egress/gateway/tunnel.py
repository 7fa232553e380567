"""Carries a CONNECT tunnel, once its first bytes show that it is meant for the host that was allowed."""

import socket
import time
from contextlib import suppress

from hive_sandbox.egress.gateway.gate import Passage
from hive_sandbox.egress.gateway.hello import ACCESS_DENIED_ALERT, TLS_HANDSHAKE, Hello
from hive_sandbox.egress.gateway.relay import CHUNK, readable, relay
from hive_sandbox.settings.targets import Target, parse_target

HELLO_SECONDS = 5
SILENCE_SECONDS = 120
"""Clients open tunnels ahead of need."""


def carry_tunnel(passage: Passage, server: socket.socket, outward: bytes, inward: bytes) -> None:
    client, is_https = passage.client, passage.target.port == 443
    # No TLS server speaks first. But many sites share an address on 443, so there only the client's word counts.
    if not outward and (is_https or not inward):
        ready = readable(client, *(() if is_https else (server,)), seconds=SILENCE_SECONDS)
        if not ready or (client in ready and not (outward := _read(client, time.monotonic() + HELLO_SECONDS))):
            return None
    must_be_tls = outward.startswith(TLS_HANDSHAKE) or (is_https and not outward.startswith(b"SSH-"))
    if must_be_tls and not (outward := _checked_hello(passage, outward)):
        return client.sendall(ACCESS_DENIED_ALERT)
    return relay(client, server, outward=outward, inward=inward, sent=passage.sent, received=passage.received)


def _checked_hello(passage: Passage, data: bytes) -> bytes:
    """The whole ClientHello, or nothing if it is for another host."""
    target, hello, deadline = passage.target, Hello(), time.monotonic() + HELLO_SECONDS
    named: Target | None = None
    with suppress(ValueError, TimeoutError):
        hello.feed(data)
        while not hello.is_whole:
            hello.feed(more := _read(passage.client, deadline))
            data += more
        if hello.server_name is None and target.is_address:
            return data
        named = Target(parse_target(hello.server_name or "").host, target.port)
    if named == target:
        return data
    found = f"its TLS server name is {named.host}" if named else "it does not start TLS with that server name"
    passage.gate.refuse(named or target, "wrong-name", f"hive blocked a tunnel to {target}: {found}.")
    return b""


def _read(client: socket.socket, deadline: float) -> bytes:
    client.settimeout(max(deadline - time.monotonic(), 0.001))
    return client.recv(CHUNK)
