"""Podman's event stream, read through its SDK."""

import json
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from hive_sandbox.engine.podman import Podman
from hive_sandbox.errors import HiveError
from hive_sandbox.host import process
from hive_sandbox.host.files import private_folder
from hive_sandbox.plan import names
from hive_sandbox.settings.folders import Folders

IDLE_SECONDS = 5
"""Should hive be killed, its service exits by itself once it has had no client for this long."""
START_SECONDS = 20


@contextmanager
def sandbox_events(podman: Podman, folders: Folders, listener: Callable[[HiveError | None], None]) -> Iterator[None]:
    """A thread calls `listener`: with None when a sandbox starts or ends, and with an error if the stream breaks."""
    from podman import PodmanClient

    def relay(client: Any, since: int) -> None:
        problem = "it ended"
        try:
            for event in client.events(since=since, filters={"type": "container"}, decode=True):
                is_ours = names.RUN_LABEL in event["Actor"]["Attributes"]
                if is_ours and event["Action"] in ("start", "die", "died", "remove"):
                    listener(None)
        except Exception as error:  # The SDK lets through the errors of three libraries.
            problem = str(error)
        listener(HiveError(f"lost Podman's event stream: {problem}", "Run `hive doctor`."))

    with _service(podman, folders) as connection:
        # Events from just before the connection are asked for too, so that none falls in the gap.
        threading.Thread(target=relay, args=(PodmanClient(**connection), int(time.time()) - 1), daemon=True).start()
        yield


@contextmanager
def _service(podman: Podman, folders: Folders) -> Iterator[dict[str, str]]:
    """Yields the client's arguments. A local engine gets a service that lasts as long as the block."""
    if podman.remote:
        yield _remote_connection(podman)
        return
    socket = private_folder(folders.runtime) / f"api-{os.urandom(4).hex()}.sock"
    argv = podman.argv("system", "service", f"--time={IDLE_SECONDS}", f"unix://{socket}")
    with process.start(argv, env=podman.env, cwd="/", detached=True) as service:
        try:
            deadline = time.monotonic() + START_SECONDS
            while not socket.exists():
                if service.poll() is not None or time.monotonic() > deadline:
                    raise HiveError("`podman system service` did not start", "Run `hive doctor`.")
                time.sleep(0.02)
            yield {"base_url": f"unix://{socket}"}
        finally:
            # Rootless Podman runs itself again in a namespace, so there are two processes to end.
            with suppress(ProcessLookupError):
                os.killpg(service.pid, signal.SIGKILL)
            socket.unlink(missing_ok=True)


def _remote_connection(podman: Podman) -> dict[str, str]:
    if url := podman.env.get("CONTAINER_HOST"):
        return {"base_url": url, "identity": podman.env.get("CONTAINER_SSHKEY", "")}
    wanted = podman.env.get("CONTAINER_CONNECTION")
    for row in podman.query("system", "connection", "list") or ():
        if row["Name"].rstrip("*") == wanted or (not wanted and row.get("Default")):
            if row.get("IsMachine"):
                machine = json.loads(podman.call("machine", "inspect", row["Name"].removesuffix("-root")))[0]
                return {"base_url": f"unix://{machine['ConnectionInfo']['PodmanSocket']['Path']}"}
            return {"base_url": row["URI"], "identity": row.get("Identity", "")}
    raise HiveError("Podman has no connection to watch", "See `podman system connection list`.")
