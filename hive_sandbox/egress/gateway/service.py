"""Assembles the allowlist's parts, and takes `hive net`'s orders."""

import json
import os
import socket
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from queue import Empty
from typing import Any

from hive_sandbox.egress import addresses
from hive_sandbox.egress.gateway.dialer import Dialer
from hive_sandbox.egress.gateway.gate import Gate, Watcher
from hive_sandbox.egress.gateway.journal import Journal
from hive_sandbox.egress.gateway.keys import Front
from hive_sandbox.egress.gateway.proxy import serve_client
from hive_sandbox.egress.gateway.relay import has_left
from hive_sandbox.egress.gateway.threads import Handler, Pool, in_background
from hive_sandbox.egress.store import CONTROL_SOCKET
from hive_sandbox.egress.urls import parse_url
from hive_sandbox.egress.wording import REFUSALS_FILE
from hive_sandbox.settings.targets import Target


class Service:
    def __init__(self, orders: Mapping[str, Any], resolve: addresses.Resolver = addresses.resolve) -> None:
        folder = Path(orders["folder"])
        journal = Journal(Path(orders["log"]), orders["about"], folder / "shared" / REFUSALS_FILE)
        self.gate = Gate(orders["rules"], orders["trusted"], journal, resolve, watched=orders["watched"])
        serve = partial(serve_client, self.gate, Dialer(orders["proxies"], orders["certificates"]))
        self.handlers: dict[int, Handler] = {orders["port"]: partial(serve, None)}
        for port, address, keys in orders["fronts"]:
            self.handlers[port] = partial(serve, Front(parse_url(address), keys))

        # The folder is the user's alone, and no sandbox sees it. A socket's whole path could be too long.
        self._control = socket.socket(socket.AF_UNIX)
        before = os.getcwd()
        os.chdir(folder)
        self._control.bind(CONTROL_SOCKET)
        os.chdir(before)
        self._control.listen()

    def start(self) -> None:
        in_background(self.gate.journal.keep_saving)
        # A pool of its own, so that a sandbox that fills the other cannot lock the user out.
        Pool().accept(self._control, self._obey)

    def _obey(self, line: socket.socket) -> None:
        with line.makefile("rb") as lines:
            order = json.loads(lines.readline() or "{}")
        if "watch" in order:
            return self._report_to(line, Watcher(answers=order["watch"] == "answering"))
        if "rules" in order:
            self.gate.set_rules(order["rules"])
        if "once" in order:
            self.gate.allow_once(Target(*order["once"]))
        self.gate.journal.save()
        return line.sendall(b"\n")

    def _report_to(self, line: socket.socket, watcher: Watcher) -> None:
        self.gate.add_watcher(watcher)
        try:
            while not has_left(line):
                with suppress(Empty):
                    line.sendall(json.dumps(watcher.events.get(timeout=0.1)).encode() + b"\n")
        finally:
            self.gate.remove_watcher(watcher)
