"""hive launches first and probes only on failure. This finds out why a launch failed, and mends what it can."""

import re
import sys

from hive_sandbox.engine import machine
from hive_sandbox.engine.containers import ensure_network
from hive_sandbox.engine.diagnosis import diagnose, last_words
from hive_sandbox.engine.images.supply import ImageSupply
from hive_sandbox.errors import HiveError
from hive_sandbox.host.checks import closed_parent
from hive_sandbox.launcher.prepare import Host
from hive_sandbox.plan import names
from hive_sandbox.plan.launch_plan import LaunchPlan
from hive_sandbox.plan.request import Request
from hive_sandbox.settings.model import Settings
from hive_sandbox.text import Notify


def repair(complaint: str, plan: LaunchPlan, request: Request, settings: Settings, host: Host, notify: Notify) -> None:
    """Return if another attempt is worth making, and raise the diagnosis if not."""
    said = complaint.lower()
    if re.search("image not known|no such image", said):
        supply, agent = ImageSupply(host.podman, settings, host.folders, notify), settings.agents[request.agent]
        supply.ensure(agent)
        if plan.image != names.image(agent.name):
            supply.ensure_toolchain(agent, request.project)
    elif re.search("network not found|unable to find network", said):
        ensure_network(host.podman, plan.network, host.folders)
    else:
        raise explain_failure(complaint, plan, host)


def explain_failure(complaint: str, plan: LaunchPlan, host: Host) -> HiveError:
    sources = [mount.source for mount in plan.mounts if mount.source]
    if host.podman.remote and (unshared := machine.unshared_folder(complaint, sources)):
        return unshared
    known = diagnose(complaint, host.podman.env)
    if not known and sys.platform == "linux" and "permission denied" in complaint.lower():
        fault = closed_parent(sources)
        known = fault and HiveError(fault.problem, fault.cure)
    return known or HiveError(f"Podman could not start the sandbox: {last_words(complaint)}", "Run `hive doctor`.")
