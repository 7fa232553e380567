"""The gateway's life. Its stdin is a socket to the launcher, and it ends when that does."""

import errno
import json
import os
import socket
import sys
import threading
from collections.abc import Iterator
from functools import partial
from typing import Any

from hive_sandbox.egress.gateway.doors import NamespaceDoor, Place, open_stream_door
from hive_sandbox.egress.gateway.hardening import confine_files, guard_memory
from hive_sandbox.egress.gateway.relay import relay
from hive_sandbox.egress.gateway.ssh_agent import serve_ssh_agent
from hive_sandbox.egress.gateway.threads import STACK_BYTES, Handler, Pool, in_background
from hive_sandbox.egress.inside.multiplexer import dial_loopback, listen_at
from hive_sandbox.egress.wiring import SSH_AGENT_SOCKET
from hive_sandbox.errors import HiveError

LOOPBACK = ("127.0.0.1", "::1")


def main() -> None:
    """The argument is the descriptor of a stream into a remote sandbox. A local sandbox needs none."""
    try:
        _live(socket.socket(fileno=int(sys.argv[1])) if sys.argv[1:] else NamespaceDoor())
    except HiveError as error:
        _report(problem=error.message, hint=error.hint)
    except OSError as error:
        _report(problem=f"cannot link the sandbox to the host: {error}")
    os._exit(0)


def _live(door: NamespaceDoor | socket.socket) -> None:
    guard_memory()
    threading.stack_size(STACK_BYTES)
    orders = json.loads(sys.stdin.readline())
    published = [(listener, inside) for port, inside in orders["published"] for listener in _publish(port)]
    inward = list(_links(orders))
    pool = Pool()
    writable: list[str] = []
    if orders["proxy"]:
        # Only `allowlist` pays for loading HTTP and TLS.
        from hive_sandbox.egress.gateway.service import Service

        service = Service(orders["proxy"])
        inward += [(["127.0.0.1", port], handler) for port, handler in service.handlers.items()]
        writable.append(os.path.dirname(orders["proxy"]["log"]))
    pid = json.loads(sys.stdin.readline())

    if isinstance(door, NamespaceDoor):
        door.enter(pid)
        listeners = [(listener, handler) for place, handler in inward if (listener := door.listen(place))]
        listeners += [(listener, partial(_forward_inward, door, port)) for listener, port in published]
        if not published:
            door.close()
        confine_files(writable)
        for listener, handler in listeners:
            pool.accept(listener, handler)
    else:
        carrier = open_stream_door(door, inward, published, pool.spawn)
        confine_files(writable)
        in_background(carrier.run)
    if orders["proxy"]:
        service.start()
    _report()
    sys.stdin.read()
    if orders["proxy"]:
        service.gate.journal.save()
        _report()


def _report(**fields: str) -> None:
    os.write(0, json.dumps(fields).encode() + b"\n")


def _publish(port: int) -> list[socket.socket]:
    try:
        return [listener for address in LOOPBACK if (listener := listen_at([address, port]))]
    except OSError as error:
        cause = "another program is using it" if error.errno == errno.EADDRINUSE else os.strerror(error.errno or 0)
        hint = "Free that port, or choose another on the host's side: -p HOST:PORT."
        raise HiveError(f"cannot publish on the host's port {port}: {cause}", hint) from None


def _links(orders: dict[str, Any]) -> Iterator[tuple[Place, Handler]]:
    for address, port in orders["links"]:
        for inside in [address] if address else LOOPBACK:
            yield [inside, port], partial(_forward_outward, address, port)
    if orders["ssh_agent"]:
        yield [SSH_AGENT_SOCKET], partial(serve_ssh_agent, orders["ssh_agent"])


def _forward_outward(address: str, port: int, client: socket.socket) -> None:
    with socket.create_connection((address, port), 5) if address else dial_loopback(port) as server:
        relay(client, server)


def _forward_inward(door: NamespaceDoor, port: int, client: socket.socket) -> None:
    with door.dial(port) as server:
        relay(client, server)
