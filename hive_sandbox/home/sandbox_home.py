"""Everything that one sandbox finds in its home."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from hive_sandbox.agents.model import Agent, Setup, Words
from hive_sandbox.agents.table import SHARED_CONFIG
from hive_sandbox.home.config_source import ConfigSource
from hive_sandbox.home.conversations import conversation_mounts
from hive_sandbox.home.host_paths import resolve_commands, translate
from hive_sandbox.home.projection import Projection
from hive_sandbox.home.sign_in import SignIn
from hive_sandbox.home.staging import Staging
from hive_sandbox.host.facts import config_folder
from hive_sandbox.plan.additions import Additions
from hive_sandbox.plan.mounts import HOME, WORKSPACE, Mount
from hive_sandbox.plan.path_policy import PathPolicy
from hive_sandbox.plan.request import Request
from hive_sandbox.settings.folders import Folders
from hive_sandbox.settings.model import Settings
from hive_sandbox.text import some

NOTE = """You run in a hive sandbox, a container on the user's machine.
- The project is at /workspace. Your home and /tmp are writable and are thrown away; the rest is read-only.
- There is no root or sudo. `pip`, `uv` and `npm -g` install into your home. For Debian packages, ask the user \
to list them in `.hive.yaml`.
{details}If the sandbox blocks something that you need, tell the user what to allow. Do not work around it.
"""
PROFILE = b'PATH="$HOME/.local/bin:$PATH"\n'


class SandboxHome:
    """Creating one only reads. The `stage` methods write, and only to the run's folder."""

    def __init__(
        self,
        request: Request,
        agent: Agent,
        *,
        settings: Settings,
        folders: Folders,
        env: Mapping[str, str],
        policy: PathPolicy,
        folder_policy: PathPolicy,
        run_folder: Path,
    ) -> None:
        self.request, self.agent, self.folders = request, agent, folders
        self.staging = Staging(run_folder)
        self.writable = self.request.is_personal and settings.config_mode == "read-write"
        self.notices: list[str] = []

        sources = [self._source(row, settings, policy, folder_policy) for row in (agent, SHARED_CONFIG)]
        self.source = sources[0]
        self.source.include(settings.config_include)
        if refused := [name for name in settings.config_include if self.source.is_private(name)]:
            self.notices.append(f"agentConfig.include cannot bring in logins or history: {some(refused)}")
        lifted = agent.lift(self.source.settings) if agent.lift else {}
        self.host_env = {**self.source.key_file_variables(), **env, **lifted}
        """The host's variables as the agent would see them there."""
        self.flags: Words = agent.flags(self.source.settings) if agent.flags else ()
        self._adapt_paths(sources, settings)

        self.sign_in = SignIn(request, self.source, folders, self.host_env)
        self.no_login = self.sign_in.missing

        for source in sources:
            if source.agent.config_folder and (self.writable or (source is self.source and self.sign_in.is_harvested)):
                self.staging.moved[source.target] = run_folder / f"config-{source.agent.name}"
        self.projections = [
            Projection(source, self.staging, writable=self.writable) for source in sources if source.agent.config_folder
        ]
        self.write_backs: list[Iterator[str]] = []

    def _source(self, row: Agent, settings: Settings, policy: PathPolicy, folder_policy: PathPolicy) -> ConfigSource:
        folder = config_folder(row, settings, self.folders) if self.request.is_personal and row.config_folder else None
        if folder:
            hint = f"Point it at {row.name}'s own config folder."
            folder_policy.require(Path(os.path.realpath(folder)), f"the config folder for {row.name}", hint)
            # Most people have no ~/.agents, so that is news only when they named one.
            if not folder.is_dir() and (row is self.agent or row.name in settings.config_paths):
                self.notices.append(f"{folder} does not exist, so the sandbox starts without those settings")
        return ConfigSource(row, folder, self.folders.user_home, policy)

    def _adapt_paths(self, sources: Sequence[ConfigSource], settings: Settings) -> None:
        places = {str(mount.host): mount.container for mount in settings.mounts}
        for source in sources:
            places |= {str(real): f"{source.target}/{name}" for name, real in source.entries.items()}
            if source.folder:
                places |= dict.fromkeys((str(source.folder), os.path.realpath(source.folder)), source.target)
        places[str(self.request.project)] = WORKSPACE
        if self.agent.narrow:
            self.agent.narrow(self.source.settings, str(self.request.project))
        self.source.settings = translate(self.source.settings, places)
        if missing := resolve_commands(self.source, (f"{sources[1].target}/",)):
            self.notices.append(f"your {self.agent.name} settings name host paths that are not inside: {some(missing)}")

    def additions(self) -> Additions:
        env = {name: self.host_env[name] for name in self.agent.plain_variables if self.host_env.get(name)}
        mounts = [mount for projection in self.projections for mount in projection.mounts()]
        mounts += [Mount("read-write", place, target) for target, place in self.staging.moved.items()]
        mounts += [Mount("read-only", self.staging.path(t), t) for t in self.agent.files if not t.startswith(HOME)]
        if self.request.is_personal:
            mounts += conversation_mounts(self.request, self.agent, self.folders)
        if not self.request.signing_in:
            mounts.append(
                Mount("read-write", self.folders.project_cache(self.request.project) / "cache", f"{HOME}/.cache")
            )
        return Additions((*mounts, *_owned_parents(mounts)), env, notices=(*self.notices, *self._source_notices()))

    def _source_notices(self) -> Iterator[str]:
        for source in (projection.source for projection in self.projections):
            yield from dict.fromkeys(source.notices)
            source.notices.clear()

    def stage_mounts(self, note: Words) -> None:
        """Write what must exist before the container is created."""
        for projection in self.projections:
            projection.stage_files()
        text = NOTE.format(details="".join(f"- {line}\n" for line in note))
        host_folders = tuple(f"{p.source.target}/{name}/" for p in self.projections for name in p.folders)
        for target, template in self.agent.files.items():
            if not (self.writable and target.startswith(host_folders)):
                content = template.replace("{note_json}", json.dumps(text, ensure_ascii=False)).replace("{note}", text)
                self.staging.write(target, content.encode(errors="replace"))
        for folder in self.agent.sessions:
            self.staging.folder(f"{HOME}/{folder}")

    def stage_rest(self, env: Mapping[str, str]) -> list[str]:
        """Write the rest while the container starts. `env` has the secrets too. Returns notices."""
        mounted = {real: f"{p.source.target}/{name}" for p in self.projections for name, real in p.folders.items()}
        if replaced := [link for projection in self.projections for link in projection.stage_folders(mounted)]:
            (self.staging.shared / "replaced").write_bytes(b"".join(os.fsencode(link) + b"\0" for link in replaced))
        self.source.settings.update(self.sign_in.credential.files)
        if self.agent.configure:
            self.agent.configure(self.source.settings, Setup(env, frozenset(self.sign_in.credential.files)))
        for projection in self.projections:
            projection.stage_settings()
        self.sign_in.stage(self.staging)
        for startup_file in (".profile", ".zprofile"):
            self.staging.write(f"{HOME}/{startup_file}", PROFILE)
        if self.writable:
            from hive_sandbox.home.write_back import WriteBack

            self.write_backs = [
                WriteBack(p.source, self.staging.path(p.source.target)).save() for p in self.projections
            ]
        return list(self._source_notices())

    def finish(self) -> list[str]:
        """Keep what should outlast the sandbox, which has ended. Returns notices."""
        return [*(line for lines in self.write_backs for line in lines), *self.sign_in.harvest(self.staging)]


def _owned_parents(mounts: Sequence[Mount]) -> list[Mount]:
    """Podman creates a mount's missing parents as root, so each becomes a folder of the agent's first."""
    targets = {mount.target for mount in mounts}
    live = [target for target in targets if target.startswith(f"{HOME}/") and "/.hive-source/" not in target]
    parents = {str(parent) for target in live for parent in Path(target).parents if str(parent).startswith(f"{HOME}/")}
    return [Mount("tmpfs", None, parent) for parent in sorted(parents - targets)]
