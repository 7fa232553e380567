"""Runs detached once the launcher has finished or died, and removes all that the run left."""

import os
import select
import sys
import time

PATIENCE_SECONDS = 120


def main() -> None:
    folder, lock, outputs, how = sys.argv[1:]
    client_output = [int(descriptor) for descriptor in outputs.split(",")]
    # After an orderly end the client removes the container itself. This path is kept free of imports,
    # since it competes with the next launch.
    if how == "ended" and _wait_for_client(client_output, 10) and not os.path.exists(f"{folder}/has-secret"):
        _remove_plain_tree(folder)
    if os.path.lexists(folder):
        _clean_thoroughly(folder, int(lock), client_output)
    os._exit(0)


def _clean_thoroughly(folder: str, lock: int, client_output: list[int]) -> None:
    from pathlib import Path

    from hive_sandbox.engine.podman import Podman
    from hive_sandbox.host.process import MissingProgram
    from hive_sandbox.launcher.leftovers import remove_run
    from hive_sandbox.plan import names
    from hive_sandbox.settings.folders import Folders

    podman, deadline = Podman(os.environ), time.monotonic() + PATIENCE_SECONDS
    # One removal could come before the client has created the container, so kill until the client is gone.
    while not _wait_for_client(client_output, 0.05) and time.monotonic() < deadline:
        try:
            podman.attempt("kill", names.container(os.path.basename(folder)))
        except MissingProgram:
            break
    remove_run(podman, Path(folder))
    os.close(lock)
    folders = Folders.locate(os.environ)
    if (folders.unfinished / os.path.basename(folder)).exists():
        from hive_sandbox.workspace.recovery import recover

        recover(folders, None)


def _wait_for_client(outputs: list[int], seconds: float) -> bool:
    """Drain the client's output. Its stderr, which comes first in `outputs`, ends when it has exited."""
    poller = select.poll()
    for descriptor in outputs if sys.platform == "linux" else outputs[:1]:
        poller.register(descriptor, select.POLLIN)
    deadline = time.monotonic() + seconds
    while (left := deadline - time.monotonic()) > 0:
        for descriptor, _ in poller.poll(left * 1000):
            try:
                is_open = bool(os.read(descriptor, 1 << 16))
            except OSError:
                is_open = False
            if not is_open and descriptor == outputs[0]:
                return True
            if not is_open:
                poller.unregister(descriptor)
    return False


def _remove_plain_tree(folder: str) -> None:
    try:
        for entry in list(os.scandir(folder)):
            (_remove_plain_tree if entry.is_dir(follow_symlinks=False) else os.unlink)(entry.path)
        os.rmdir(folder)
    except (OSError, RecursionError):
        pass  # The folder is still there, so the thorough clean-up follows.
