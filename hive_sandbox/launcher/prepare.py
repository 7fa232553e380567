"""Looks at the host once and makes the plan. Nothing here has an effect, so `--dry-run` stops after it."""

import os
import sys
from collections.abc import Mapping
from typing import NamedTuple

from hive_sandbox.egress.control import Egress
from hive_sandbox.engine.podman import Podman
from hive_sandbox.errors import HiveError
from hive_sandbox.home.conversations import newest_conversation
from hive_sandbox.home.git_settings import git_additions
from hive_sandbox.home.sandbox_home import SandboxHome
from hive_sandbox.host import facts
from hive_sandbox.host.certificates import BUNDLE_VARIABLES, extra_certificates
from hive_sandbox.host.package_indexes import index_variables
from hive_sandbox.plan import names
from hive_sandbox.plan.additions import Additions
from hive_sandbox.plan.command import check_request, sandbox_command
from hive_sandbox.plan.launch_plan import HostFacts, LaunchPlan, extra_mounts, make_plan
from hive_sandbox.plan.mounts import HOME, WORKSPACE, Mount
from hive_sandbox.plan.path_policy import PathPolicy
from hive_sandbox.plan.request import Request, find_agent
from hive_sandbox.settings.folders import Folders
from hive_sandbox.settings.model import Settings
from hive_sandbox.workspace.guard import WorkspaceGuard


class Host(NamedTuple):
    env: Mapping[str, str]
    folders: Folders
    podman: Podman

    @classmethod
    def of(cls, env: Mapping[str, str]) -> "Host":
        return cls(env, Folders.locate(env), Podman(env))


class Prepared(NamedTuple):
    plan: LaunchPlan
    secrets: Mapping[str, str]
    """The values of the plan's secrets, but for the GitHub token, which only a real launch fetches."""
    certificates: bytes
    policy: PathPolicy
    home: SandboxHome
    egress: Egress
    guard: WorkspaceGuard | None


def prepare(request: Request, settings: Settings, host: Host) -> Prepared:
    env, folders, podman = host
    agent = find_agent(request.agent, settings)
    check_request(request, agent)
    run_folder = folders.runs / os.urandom(6).hex()
    folder_policy = facts.path_policy(env, folders)
    policy = facts.with_agent_secrets(folder_policy, settings, folders)

    guard = None
    if request.signing_in:
        workspace = Additions((Mount("tmpfs", None, WORKSPACE),))
    elif request.clone_of and request.discard_writes:
        workspace = Additions((Mount("overlay", request.workspace, WORKSPACE),))
    elif request.clone_of:
        workspace = Additions(
            (Mount("read-only" if settings.read_only else "read-write", request.workspace, WORKSPACE),)
        )
    else:
        policy.require(request.workspace, "this folder as the workspace", "Change to a project's folder first.")
        guard = WorkspaceGuard(
            request, settings=settings, folders=folders, env=env, policy=policy, run_folder=run_folder
        )
        workspace = guard.additions

    home = SandboxHome(
        request,
        agent,
        settings=settings,
        folders=folders,
        env=env,
        policy=policy,
        folder_policy=folder_policy,
        run_folder=run_folder,
    )
    egress = Egress(
        request,
        agent,
        settings=settings,
        folders=folders,
        env={**home.host_env, **request.env},
        secrets={**home.sign_in.credential.variables, **request.env},
        run_folder=run_folder,
    )
    certificates = extra_certificates(env, folders)
    github = request.is_personal and settings.gh_token_mode != "off"
    parts = (
        workspace,
        extra_mounts([facts.resolve_mount(mount) for mount in settings.mounts], policy),
        facts.look_and_feel(env),
        Additions(env=index_variables(env, folders.user_home)),
        Additions(env=dict.fromkeys(BUNDLE_VARIABLES if certificates else (), f"{HOME}/.hive-ca.pem")),
        git_additions(env, agent.name, github=github),
        home.additions(),
        home.sign_in.additions,
        egress.additions,
    )
    # Asking a remote engine takes time, so without the flag that is left to the launch, which does it meanwhile.
    rootful = (request.allow_root or not podman.remote) and podman.is_rootful()
    conversation = newest_conversation(request, agent, folders) if request.resume else ""
    plan = make_plan(
        request,
        settings,
        agent,
        HostFacts(os.getuid(), os.getgid(), rootful, podman.remote, facts.process_limit()),
        folder=run_folder,
        command=sandbox_command(request, agent, home.flags, conversation),
        parts=parts,
        secrets=(*egress.secrets, *([names.GITHUB_TOKEN] if github else [])),
    )
    return Prepared(plan, egress.secrets, certificates, policy, home, egress, guard)


def refuse_rootful(request: Request, podman: Podman) -> None:
    if sys.platform == "linux" and not request.allow_root and podman.is_rootful():
        from hive_sandbox.host.checks import ROOTFUL

        raise HiveError(ROOTFUL.problem, ROOTFUL.cure)


def refuse_idle_limits(settings: Settings, podman: Podman) -> None:
    """Where it cannot enforce a limit, Podman warns and runs anyway."""
    asked = [name for name, value in (("memory", settings.memory), ("cpu", settings.cpus)) if value]
    engine = podman.query("info")["host"] if asked else {}
    for controller in asked:
        is_delegated = engine["cgroupVersion"] == "v2" or not engine["security"]["rootless"]
        if not (is_delegated and controller in (engine["cgroupControllers"] or ())):
            hint = f"Rootless limits need cgroup v2 with `Delegate={controller}` for user@.service. Or drop the limit."
            raise HiveError(f"this host cannot enforce a {controller} limit", hint)
