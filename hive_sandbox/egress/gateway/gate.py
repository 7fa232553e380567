"""Gives each destination its verdict, asking whoever watches when no rule does."""

import socket
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from queue import Full, Queue

from hive_sandbox.egress.addresses import Resolver, as_network, host_networks, is_fenced
from hive_sandbox.egress.gateway.journal import Journal, Row
from hive_sandbox.egress.gateway.relay import has_left, stop
from hive_sandbox.egress.rules import Rules, TargetSet
from hive_sandbox.egress.urls import is_loopback
from hive_sandbox.settings.targets import Target

HOLD_SECONDS = 600
MAX_QUESTIONS = 32
MAX_HELD = 256
WATCHER_DELAY_SECONDS = 2
"""How long an open `hive net watch` may take to find a new sandbox."""

Event = dict[str, object]


class Refusal(Exception):
    """Becomes an HTTP error for the sandbox."""

    def __init__(self, status: int, text: str) -> None:
        super().__init__(text)
        self.status, self.text = status, text


class Watcher:
    def __init__(self, *, answers: bool) -> None:
        self.answers = answers
        self.events: Queue[Event] = Queue(10_000)


class Passage:
    """One client's permission to reach one destination."""

    def __init__(self, gate: "Gate", target: Target, client: socket.socket) -> None:
        self.gate, self.target, self.client = gate, target, client
        self.addresses: list[str] = []
        """The checked ones. Empty when a company proxy resolves the name."""
        self.server: socket.socket | None = None
        self.is_once = self.is_cut = False
        self.row: Row = {}
        self.totals = {"sent": 0, "received": 0}

    def sent(self, size: int) -> None:
        self._count("sent", size)

    def received(self, size: int) -> None:
        self._count("received", size)

    def _count(self, direction: str, size: int) -> None:
        if self.is_cut:
            raise ConnectionAbortedError
        self.totals[direction] += size
        self.gate.journal.add(self.row, direction, size)

    def cut(self) -> None:
        self.is_cut = True
        for end in filter(None, (self.client, self.server)):
            stop(end)


class Gate:
    def __init__(
        self, rules: Mapping[str, str], trusted: Sequence[str], journal: Journal, resolve: Resolver, *, watched: bool
    ) -> None:
        self.journal = journal
        self._rules, self._trusted, self._resolve = Rules(rules), TargetSet(trusted), resolve
        self._changed = threading.Condition()
        self._watchers: list[Watcher] = []
        self._watcher_due = time.monotonic() + WATCHER_DELAY_SECONDS * watched
        self._held: dict[Target, list[Passage]] = {}
        self._open: set[Passage] = set()

    def admit(self, target: Target, client: socket.socket, *, proxied: bool) -> Passage:
        """Raises Refusal. A name is resolved only once it is allowed, so that DNS carries nothing out."""
        passage = Passage(self, target, client)
        is_name = not (target.is_address or is_loopback(target))
        if not is_name:
            self._check_addresses(passage, [target.host if target.is_address else "127.0.0.1"])
        with self._changed:
            if not (self._permits(passage) or self._rules.denied.covers(target)):
                self._hold(passage)
            self._require(passage)
        if is_name and not proxied:
            self._check_addresses(passage, self._resolve(target.host))
        elif not target.is_address and not proxied:
            self._check_addresses(passage, ["127.0.0.1", "::1"])
        with self._changed:
            self._require(passage)
            self._open.add(passage)
        passage.row = self.journal.note(target, "allowed")
        self._announce("allowed", target)
        return passage

    def release(self, passage: Passage) -> None:
        with self._changed:
            self._open.discard(passage)
        self._announce("closed", passage.target, **passage.totals)

    def refuse(self, target: Target, verdict: str, text: str, status: int = 403) -> Refusal:
        self.journal.note(target, verdict, text)
        self._announce(verdict, target)
        return Refusal(status, text)

    def set_rules(self, table: Mapping[str, str]) -> None:
        """Held requests get their verdict, and open connections that lost their permission are cut."""
        with self._changed:
            self._rules = Rules(table)
            for passage in self._open:
                usable = (self._may_dial(passage.target, address) for address in passage.addresses)
                if not (self._permits(passage) and all(usable)):
                    passage.cut()
            self._changed.notify_all()

    def allow_once(self, target: Target) -> None:
        with self._changed:
            for passage in self._held.get(target, ()):
                passage.is_once = True
            self._changed.notify_all()

    def add_watcher(self, watcher: Watcher) -> None:
        with self._changed:
            self._watchers.append(watcher)
            self._watcher_due = 0
            for target in self._held if watcher.answers else ():
                watcher.events.put({"event": "asking", "target": target})

    def remove_watcher(self, watcher: Watcher) -> None:
        with self._changed:
            self._watchers.remove(watcher)
            self._changed.notify_all()

    def _permits(self, passage: Passage) -> bool:
        return self._rules.allows(passage.target, is_granted=passage.is_once or self._trusted.covers(passage.target))

    def _require(self, passage: Passage) -> None:
        target = passage.target
        if not self._permits(passage):
            is_denied = self._rules.denied.covers(target)
            cause = "the user denied it" if is_denied else "it is not on the allowlist"
            raise self.refuse(target, "denied" if is_denied else "blocked", _blocked(target, cause, target.as_rule()))

    def _may_dial(self, target: Target, address: str) -> bool:
        if self._rules.denied.covers(Target(address, target.port)):
            return False
        is_opened = self._trusted.covers(target) or self._rules.opens(address, target.port)
        return is_opened or not is_fenced(as_network(address), host_networks())

    def _check_addresses(self, passage: Passage, addresses: list[str]) -> None:
        target = passage.target
        if not addresses:
            raise self.refuse(target, "unresolved", f"hive could not resolve {target.host}.", 502)
        passage.addresses = [address for address in addresses if self._may_dial(target, address)]
        if not passage.addresses:
            first = Target(addresses[0].partition("%")[0], target.port)
            verdict = "denied" if self._rules.denied.covers(first) else "private"
            raise self.refuse(target, verdict, _blocked(target, f"{first.host} is a {verdict} address", first))

    def _hold(self, passage: Passage) -> None:
        """Wait for an answer for as long as someone could give one. The caller holds the lock."""
        target, deadline = passage.target, time.monotonic() + HOLD_SECONDS

        def can_be_answered() -> bool:
            is_watched = any(watcher.answers for watcher in self._watchers) or time.monotonic() < self._watcher_due
            return is_watched and time.monotonic() < deadline and not has_left(passage.client)

        is_full = target not in self._held and len(self._held) >= MAX_QUESTIONS
        if is_full or sum(map(len, self._held.values())) >= MAX_HELD or not can_be_answered():
            return
        self._held.setdefault(target, []).append(passage)
        self._announce("asking", target)
        while not (self._permits(passage) or self._rules.denied.covers(target)) and can_be_answered():
            self._changed.wait(0.5)
        self._held[target].remove(passage)
        if not self._held[target]:
            del self._held[target]
            self._announce("settled", target)

    def _announce(self, event: str, target: Target, **details: object) -> None:
        for watcher in list(self._watchers):
            with suppress(Full):
                watcher.events.put_nowait({"event": event, "target": target, **details})


def _blocked(target: Target, cause: str, rule: Target) -> str:
    return f"hive blocked {target}: {cause}. To allow it, the user runs this on the host: hive net allow {rule}"
