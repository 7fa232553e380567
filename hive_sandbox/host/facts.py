"""One look at the host, for planning."""

import os
import resource
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

from hive_sandbox.agents.model import Agent
from hive_sandbox.errors import HiveError
from hive_sandbox.plan.additions import Additions
from hive_sandbox.plan.path_policy import CREDENTIAL_STORES, SYSTEM_PLACES, PathPolicy
from hive_sandbox.settings.folders import Folders
from hive_sandbox.settings.model import ExtraMount, Settings

TERMINAL_VARIABLES = ("TERM", "COLORTERM", "TERM_PROGRAM", "TERM_PROGRAM_VERSION", "NO_COLOR", "FORCE_COLOR")


def path_policy(env: Mapping[str, str], folders: Folders) -> PathPolicy:
    places = {f"{folders.user_home}/{name}": "a credential store" for name in CREDENTIAL_STORES} | SYSTEM_PLACES
    if config_home := env.get("XDG_CONFIG_HOME"):
        moved = (name.removeprefix(".config/") for name in CREDENTIAL_STORES if name.startswith(".config/"))
        places |= {f"{config_home}/{name}": "a credential store" for name in moved}
    for variable, what in (
        ("GNUPGHOME", "a credential store"),
        ("GH_CONFIG_DIR", "a credential store"),
        ("DOCKER_CONFIG", "a credential store"),
        ("CLOUDSDK_CONFIG", "a credential store"),
        ("AWS_SHARED_CREDENTIALS_FILE", "a credential store"),
        ("SSH_AUTH_SOCK", "your SSH agent"),
        ("XDG_RUNTIME_DIR", "your run-time folder"),
        ("CONTAINER_HOST", "an engine socket"),
        ("DOCKER_HOST", "an engine socket"),
    ):
        if (place := env.get(variable, "").removeprefix("unix://")).startswith("/"):
            places[place] = what
    places |= dict.fromkeys(map(str, (folders.home, folders.cache, folders.runtime)), "one of hive's own folders")
    return protecting(PathPolicy(str(folders.user_home), {}, sys.platform == "darwin"), places)


def with_agent_secrets(policy: PathPolicy, settings: Settings, folders: Folders) -> PathPolicy:
    """The policy for everything but the agents' config folders themselves: their logins and transcripts stay out."""
    places = {
        place: f"{agent.name}'s login or history"
        for agent in settings.agents.values()
        for place in _private_places(agent, settings, folders)
    }
    return protecting(policy, places)


def protecting(policy: PathPolicy, places: Mapping[str, str]) -> PathPolicy:
    # A store may be a link into a dotfiles folder, which then holds the secrets.
    real = {os.path.realpath(place): what for place, what in places.items() if os.access(place, os.F_OK)}
    return policy._replace(protected={**policy.protected, **places, **real})


def config_folder(agent: Agent, settings: Settings, folders: Folders) -> Path:
    return settings.config_paths.get(agent.name) or folders.user_home / agent.config_folder


def _private_places(agent: Agent, settings: Settings, folders: Folders) -> Iterator[str]:
    if agent.config_folder:
        for root in {f"{folders.user_home}/{agent.config_folder}", str(config_folder(agent, settings, folders))}:
            if os.access(root, os.F_OK):
                yield from (f"{root}/{name}" for name in agent.private if not name.startswith("~/"))
    yield from (f"{folders.user_home}/{name[2:]}" for name in agent.private if name.startswith("~/"))


def resolve_mount(mount: ExtraMount) -> ExtraMount:
    real = Path(os.path.realpath(mount.host))
    if not real.exists():
        raise HiveError(f"cannot mount {mount.host}: it does not exist", "Create it, or fix the path.")
    if not (real.is_dir() or real.is_file() or mount.allow_dangerous):
        hint = "A socket or device gives access beyond files. Use --host-port or --ssh-agent for a service."
        raise HiveError(f"refusing the mount at {mount.container}: {real} is not a file or folder", hint)
    return mount._replace(host=real)


def process_limit() -> int:
    hard = resource.getrlimit(resource.RLIMIT_NPROC)[1]
    return sys.maxsize if hard == resource.RLIM_INFINITY or sys.platform != "linux" else hard


def look_and_feel(env: Mapping[str, str]) -> Additions:
    """The user's terminal and time zone."""
    passed = {name: env[name] for name in TERMINAL_VARIABLES if env.get(name)}
    zone = env.get("TZ", "").lstrip(":") or "/etc/localtime"
    if zone.startswith("/"):
        zone = os.path.realpath(zone).partition("zoneinfo")[2].partition("/")[2]
    return Additions(env=passed | ({"TZ": zone} if zone else {}))
