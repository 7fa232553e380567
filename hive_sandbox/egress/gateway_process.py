"""The launcher's hold on the gateway."""

import json
import socket
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from hive_sandbox.engine.podman import Podman
from hive_sandbox.engine.run_folder import reap
from hive_sandbox.engine.sandbox import Sandbox
from hive_sandbox.errors import HiveError
from hive_sandbox.host import process

PYTHON_VARIABLES = ("PYTHONPATH", "PYTHONHOME", "PYTHONPYCACHEPREFIX", "PYTHONUSERBASE", "LD_LIBRARY_PATH")
RUN_FIRST_LINE = "import json, sys; exec(json.loads(sys.stdin.readline()))"
START_SECONDS = 60
STOP_SECONDS = 2


class GatewayProcess:
    def __init__(self, podman: Podman, orders: Mapping[str, Any]) -> None:
        self._needs_low_port = any(port < 1024 for _, port in orders["links"])
        self._line, their_line = socket.socketpair()
        self._stream, their_stream = socket.socketpair()
        self._relay: process.Process | None = None
        passed = [their_stream.fileno()] if podman.remote else []
        with their_line, their_stream:
            self._gateway = process.start(
                [*process.python_argv("hive_sandbox.egress.gateway.main"), *map(str, passed)],
                env={name: podman.env[name] for name in PYTHON_VARIABLES if name in podman.env},
                cwd="/",
                stdin=their_line.fileno(),
                detached=True,
                pass_fds=passed,
            )
        self._line.settimeout(START_SECONDS)
        self._tell(orders)

    def attach(self, sandbox: Sandbox) -> None:
        """Returns once everything listens."""
        with self._stream:
            if sandbox.pid is None:
                self._start_relay(sandbox)
        self._tell(sandbox.pid)
        answer = {"problem": "the network gateway did not start"}
        with suppress(OSError, ValueError), self._line.makefile("rb") as answers:
            answer = json.loads(answers.readline())
        if "hint" in answer:
            raise HiveError(answer["problem"], answer["hint"])
        if answer:
            raise self._explain(answer["problem"])

    def stop(self) -> None:
        """Returns once the log is complete and the published ports are free."""
        with suppress(OSError):
            self._line.settimeout(STOP_SECONDS)
            self._line.shutdown(socket.SHUT_WR)
            self._line.recv(1)
        self.close()

    def close(self) -> None:
        self._line.close()
        self._stream.close()
        self._gateway.kill()
        self._gateway.wait()
        if relay := self._relay:
            self._relay = None
            relay.kill()
            assert relay.stderr
            relay.stderr.close()
            reap(relay)

    def _tell(self, message: object) -> None:
        # A gateway that has ended says why in its answer.
        with suppress(OSError):
            self._line.sendall(json.dumps(message).encode() + b"\n")

    def _start_relay(self, sandbox: Sandbox) -> None:
        # As another user, the relay survives the agent's `pkill python`.
        user = ("--privileged", "--user=0:0") if self._needs_low_port else ("--user=1:1",)
        command = ("python3", "-I", "-S", "-c", RUN_FIRST_LINE)
        self._relay = process.start(
            sandbox.podman.argv(
                "exec", "--interactive", "--detach-keys=", "--workdir=/", *user, sandbox.name, *command
            ),
            env=sandbox.podman.env,
            cwd="/",
            stdin=self._stream.fileno(),
            stdout=self._stream.fileno(),
            stderr=process.PIPE,
            detached=True,
        )

    def _explain(self, problem: str) -> HiveError:
        from hive_sandbox.engine.diagnosis import last_words

        if self._relay and self._relay.stderr:
            self._relay.kill()
            complaint = self._relay.stderr.read().decode(errors="replace")
            if "python3" in complaint and "not found" in complaint:
                problem = "the image has no python3, which ports, the SSH agent and `allowlist` need on a remote engine"
                return HiveError(problem, "Install python3 in the image.")
            problem += f"\n{last_words(complaint)}"
        return HiveError(problem, "Run `hive doctor`.")
