"""Totals for each host and verdict. No path, header or body ever gets here."""

import threading
import time
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from hive_sandbox.egress.store import VERSION
from hive_sandbox.host.files import write_record
from hive_sandbox.settings.targets import Target

MAX_ROWS = 1000
"""For each verdict. Further hosts share one row, so a flood of one kind hides no other."""
OTHERS = Target("(others)")
SAVE_SECONDS = 0.5

Row = dict[str, Any]


class Journal:
    def __init__(self, path: Path, about: Mapping[str, object], refusals: Path) -> None:
        self._path, self._about = path, about
        self._refusals = refusals.open("ab", buffering=0)
        self._rows: dict[tuple[Target, str], Row] = {}
        self._rows_by_verdict: Counter[str] = Counter()
        self._lock, self._saving = threading.Lock(), threading.Lock()
        self._is_saved = False

    def note(self, target: Target, verdict: str, explanation: str = "") -> Row:
        """Count one connection. A new `explanation` also goes to the file that the agent can read."""
        now = time.time()
        with self._lock:
            if (target, verdict) not in self._rows:
                self._rows_by_verdict[verdict] += 1
                if self._rows_by_verdict[verdict] > MAX_ROWS:
                    target = OTHERS
                elif explanation:
                    with suppress(OSError):
                        self._refusals.write(f"{explanation}\n".encode())
            fresh = {**target._asdict(), "verdict": verdict, "connections": 0, "sent": 0, "received": 0, "first": now}
            row = self._rows.setdefault((target, verdict), fresh)
            row["connections"] += 1
            row["last"] = now
            self._is_saved = False
        return row

    def add(self, row: Row, direction: str, size: int) -> None:
        with self._lock:
            row[direction] += size
            self._is_saved = False

    def save(self) -> None:
        with self._saving:
            with self._lock:
                rows = None if self._is_saved else [dict(row) for row in self._rows.values()]
                self._is_saved = True
            try:
                if rows is not None:
                    write_record(self._path, VERSION, {**self._about, "hosts": rows})
            except OSError:
                self._is_saved = False  # A full disk must not cut the agent off.

    def keep_saving(self) -> None:
        while True:
            self.save()
            time.sleep(SAVE_SECONDS)
