"""The plan for one run. It names secrets and never holds them, so it is always safe to print."""

import posixpath
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from hive_sandbox.agents.model import Agent, Words
from hive_sandbox.errors import HiveError
from hive_sandbox.plan import hardening, names
from hive_sandbox.plan.additions import Additions, git_config_variables
from hive_sandbox.plan.mounts import HOME, RUN_FILES, Mount
from hive_sandbox.plan.path_policy import PathPolicy
from hive_sandbox.plan.request import Request
from hive_sandbox.settings.model import ExtraMount, Settings

BASE_ENV = {
    "HOME": HOME,
    "USER": "agent",
    "LOGNAME": "agent",
    "SHELL": "/bin/bash",
    "LANG": "C.UTF-8",
    "HIVE_SANDBOX": "1",
    # The root file system is read-only, so installs go to the home and caches to its lasting `.cache`.
    "NPM_CONFIG_PREFIX": f"{HOME}/.local",
    "NPM_CONFIG_CACHE": f"{HOME}/.cache/npm",
    "NPM_CONFIG_UPDATE_NOTIFIER": "false",
    "PIP_BREAK_SYSTEM_PACKAGES": "1",
    "UV_LINK_MODE": "copy",
}


class HostFacts(NamedTuple):
    uid: int
    gid: int
    rootful: bool
    remote: bool
    process_limit: int
    """The most that a container of this user may ask for."""


class LaunchPlan(NamedTuple):
    run_id: str
    folder: Path
    image: str
    command: Words
    mounts: tuple[Mount, ...]
    env: Mapping[str, str]
    secrets: Words
    token_secret: str
    """The Podman secret that holds the GitHub token, or ""."""
    network: str
    user: Words
    limits: Words
    timeout: float
    terminal: bool
    local: bool
    labels: Mapping[str, str]
    notices: Words
    note: Words

    @property
    def name(self) -> str:
        return names.container(self.run_id)


def make_plan(
    request: Request,
    settings: Settings,
    agent: Agent,
    host: HostFacts,
    *,
    folder: Path,
    command: Words,
    parts: Sequence[Additions],
    secrets: Iterable[str],
) -> LaunchPlan:
    env = {**BASE_ENV, **agent.env, **({} if request.terminal else agent.headless_env)}
    env |= {} if request.ask else agent.autonomy_env
    env |= {name: value for part in parts for name, value in part.env.items()}
    env |= git_config_variables({key: value for part in parts for key, value in part.git_config.items()})
    if settings.beads and request.command is not None and not settings.read_only:
        env["HIVE_BEADS_INIT"] = "1"
    mounts = [Mount("read-only", folder / "shared", RUN_FILES), *(mount for part in parts for mount in part.mounts)]
    secrets = tuple(sorted(secrets))
    uses_podman_secret = settings.gh_token_mode == "podman-secret" and names.GITHUB_TOKEN in secrets
    return LaunchPlan(
        run_id=folder.name,
        folder=folder,
        image=names.toolchain_image(agent.name, settings) or names.image(agent.name),
        command=command,
        mounts=tuple(sorted(mounts, key=lambda mount: mount.target.split("/"))),
        env={name: value for name, value in env.items() if name not in secrets},
        secrets=secrets,
        token_secret=names.secret(folder.name) if uses_podman_secret else "",
        network=settings.network if settings.egress_mode in ("internet", "open") else "none",
        user=hardening.user_flags(rootful=host.rootful, uid=host.uid, gid=host.gid),
        limits=_limit_flags(settings, host),
        timeout=settings.timeout,
        terminal=request.terminal,
        local=not host.remote,
        labels={
            **request.labels,
            names.RUN_LABEL: folder.name,
            names.FOLDER_LABEL: names.label_text(folder),
            names.AGENT_LABEL: agent.name,
            names.PROJECT_LABEL: names.label_text(request.project),
            names.EGRESS_LABEL: settings.egress_mode,
        },
        notices=(*settings.notices, *(line for part in parts for line in part.notices)),
        note=tuple(line for part in parts for line in part.note),
    )


def extra_mounts(resolved: Sequence[ExtraMount], policy: PathPolicy) -> Additions:
    """Judge the user's own mounts, whose host paths are real paths by now."""
    for index, mount in enumerate(resolved):
        if not mount.allow_dangerous:
            hint = "Mount a narrower folder, or list it under `mounts` with allowDangerousHostPath: true."
            policy.require(mount.host, f"the mount at {mount.container}", hint)
        for other in resolved[:index]:
            if posixpath.commonpath((mount.container, other.container)) in (mount.container, other.container):
                problem = f"the mounts at {other.container} and {mount.container} overlap"
                raise HiveError(problem, "Give each its own name under /mnt/.")
    mounts = tuple(Mount("read-write" if m.writable else "read-only", m.host, m.container) for m in resolved)
    return Additions(mounts, note=tuple(f"{mount.target} comes from the host, {mount.kind}." for mount in mounts))


def _limit_flags(settings: Settings, host: HostFacts) -> Words:
    # Unlike --pids-limit, this one holds where cgroups are not delegated.
    processes = min(settings.processes, host.process_limit)
    flags = [f"--ulimit=nproc={processes}:{processes}"]
    if settings.memory:
        flags += [f"--memory={settings.memory}", f"--memory-swap={settings.memory}"]
    if settings.cpus:
        flags.append(f"--cpus={settings.cpus:g}")
    return tuple(flags)
