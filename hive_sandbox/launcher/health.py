"""The examination behind `hive doctor`."""

import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from hive_sandbox.egress.indexes import fenced_indexes
from hive_sandbox.engine.images.catalog import current_images
from hive_sandbox.engine.machine import start_machine
from hive_sandbox.engine.streams import Streams
from hive_sandbox.errors import HiveError
from hive_sandbox.host import checks
from hive_sandbox.host.checks import Fault
from hive_sandbox.host.files import private_folder, remove_tree
from hive_sandbox.launcher.launch import launch
from hive_sandbox.launcher.prepare import Host
from hive_sandbox.plan.request import Request
from hive_sandbox.settings.load import user_settings
from hive_sandbox.settings.model import Settings
from hive_sandbox.text import Notify

Finding = tuple[str, Fault | None]


def examine(host: Host, notify: Notify) -> Iterator[Finding]:
    """Each check runs only when it is asked for, so it sees the fixes that the caller applied before."""
    podman = host.podman
    yield "Podman 4.3 or later is installed", (missing := checks.podman_installed(podman.env))
    if missing:
        return
    try:
        settings = user_settings(host.env, host.folders)
        yield "your config is valid", None
        if podman.has_machine:
            start_machine(podman, host.folders, notify)
        elif podman.is_rootful() and sys.platform == "linux":
            yield "the engine is rootless", checks.ROOTFUL
            return
        for title, check in () if podman.remote else checks.LINUX_CHECKS.items():
            yield title, check(podman.env)
        yield "your package indexes are within a sandbox's reach", fenced_indexes(settings, host.env, host.folders)
        yield _trial_launch(settings, host, notify)
    except HiveError as error:
        yield "", Fault(error.message, error.hint)


def _trial_launch(settings: Settings, host: Host, notify: Notify) -> Finding:
    agent = next((name for name in current_images(host.podman) if name in settings.agents), None)
    if not agent:
        return "", Fault(
            "there is no image yet, so no sandbox was launched", "Run `hive build claude`.", blocking=False
        )
    workspace = Path(tempfile.mkdtemp(dir=private_folder(host.folders.cache), prefix="doctor-"))
    try:
        request = Request(agent, workspace, command="touch made ~/made", credentials=False, clone_of=workspace)
        plain = Settings(network=settings.network, egress_mode=settings.egress_mode, agents=settings.agents, timeout=60)
        outcome = launch(request, plain, host, Streams(), notify=notify)
        works = outcome.status == 0 and (workspace / "made").stat().st_uid == os.getuid()
    finally:
        remove_tree(workspace)
        remove_tree(host.folders.project_cache(workspace))
    fault = Fault("a sandbox cannot create files as you", "Run `podman system migrate`, and check /etc/subuid.")
    return f"a real hive-{agent} sandbox starts and writes files as you", None if works else fault
