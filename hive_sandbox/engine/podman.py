"""Calls to the `podman` command."""

import json
import os
import sys
from collections.abc import Mapping
from typing import Any

from hive_sandbox.errors import HiveError
from hive_sandbox.host import process


class Podman:
    def __init__(self, env: Mapping[str, str]) -> None:
        # Podman finds iptables on PATH, and Debian leaves /usr/sbin off an ordinary user's.
        self.env: Mapping[str, str] = {**env, "PATH": f"{env.get('PATH', os.defpath)}:/usr/sbin:/sbin"}

    @property
    def remote(self) -> bool:
        """Whether containers may live in another kernel, out of reach of the host's process ids."""
        return sys.platform != "linux" or any(map(self.env.get, ("CONTAINER_HOST", "CONTAINER_CONNECTION")))

    @property
    def has_machine(self) -> bool:
        return sys.platform == "darwin" and not self.env.get("CONTAINER_HOST")

    def is_rootful(self) -> bool:
        if not self.remote:
            return os.geteuid() == 0
        return self.call("info", "--format={{.Host.Security.Rootless}}") != "true"

    def argv(self, *args: str) -> list[str]:
        url = self.env.get("CONTAINER_HOST")
        return ["podman", *(("--url", url) if url else ()), *args]

    def attempt(self, *args: str, stdin: bytes | None = None, timeout: float | None = None) -> process.Finished:
        # Podman's helpers outlive the call, and must not keep the user's folder busy.
        return process.run(self.argv(*args), env=self.env, cwd="/", stdin=stdin, timeout=timeout)

    def call(self, *args: str, stdin: bytes | None = None) -> str:
        """Return the output of a call that must succeed."""
        done = self.attempt(*args, stdin=stdin)
        if not done.ok:
            from hive_sandbox.engine.diagnosis import diagnose, last_words

            raise diagnose(done.complaint, self.env) or HiveError(
                f"`podman {args[0]}` failed: {last_words(done.complaint)}", "Run `hive doctor`."
            )
        return done.text

    def query(self, *args: str) -> Any:
        return json.loads(self.call(*args, "--format", "json") or "null")
