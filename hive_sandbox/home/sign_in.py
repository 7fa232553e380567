"""One sandbox's login: what goes in, and how a sign-in made inside lasts."""

from collections.abc import Iterator, Mapping

from hive_sandbox.agents.model import LOGIN_FOLDER, Credential
from hive_sandbox.errors import HiveError
from hive_sandbox.home.config_source import ConfigSource
from hive_sandbox.home.logins import ChosenLogin, LoginStore, choose_login, read_login
from hive_sandbox.home.staging import Staging
from hive_sandbox.host.files import remove_tree
from hive_sandbox.plan.additions import Additions
from hive_sandbox.plan.mounts import Mount
from hive_sandbox.plan.request import Request
from hive_sandbox.settings.folders import Folders


class SignIn:
    def __init__(self, request: Request, source: ConfigSource, folders: Folders, host_env: Mapping[str, str]) -> None:
        self._source, self._store = source, LoginStore(source.agent, folders)
        agent, login = source.agent, source.agent.login
        chosen = ChosenLogin(Credential())
        if request.is_personal:
            chosen = choose_login(self._store, source, host_env, request.env)
        self.credential = chosen.credential or Credential()

        may_sign_in = request.signing_in or (request.is_repl and request.is_personal)
        has_none = request.signing_in or chosen.credential is None
        self._shares = chosen.shared or bool(
            may_sign_in and login and login.shared and (has_none or login.folder_variable)
        )
        self.is_harvested = bool(may_sign_in and login and not login.shared and has_none)
        """Whether the config folder must be readable after the run, to take the login from it."""

        self.missing: HiveError | None = None
        notice = chosen.notice
        if chosen.credential is None:
            self.missing = HiveError(notice, f"Run `hive login {agent.name}`, or set {agent.main_variable}.")
            notice = f"{notice}. Sign in here, or run `hive login {agent.name}`" if request.is_repl else ""
        variable = login.folder_variable if login and self._shares else ""
        self.additions = Additions(
            mounts=(Mount("read-write", self._store.shared_folder, LOGIN_FOLDER),) if self._shares else (),
            env={variable: LOGIN_FOLDER} if variable else {},
            notices=(notice,) if notice else (),
        )

    def secret_values(self) -> Iterator[str]:
        """What the login puts within the sandbox's reach, or the gateway holds for it."""
        for credential in (self.credential, (self._shares and self._store.shared()) or Credential()):
            yield from credential.variables.values()
            for document in credential.files.values():
                for table in (document, *(value for value in document.values() if isinstance(value, dict))):
                    yield from (value for key, value in table.items() if key.endswith("_token") and value)

    def stage(self, staging: Staging) -> None:
        if self._shares and (login := self._source.agent.login):
            # A link planted here would send the next sign-in to wherever it points.
            if (self._store.shared_folder / login.file).is_symlink():
                remove_tree(self._store.shared_folder / login.file)
            if not login.folder_variable:
                staging.link(f"{self._source.target}/{login.file}", f"{LOGIN_FOLDER}/{login.file}")

    def harvest(self, staging: Staging) -> Iterator[str]:
        agent = self._source.agent
        if self.is_harvested and agent.login and (found := read_login(agent.login, staging.path(self._source.target))):
            self._store.save(found)
            yield f"kept the {agent.name} login for later runs"
