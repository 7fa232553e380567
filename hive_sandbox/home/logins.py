"""hive's own logins, and the choice of what a sandbox signs in with."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from hive_sandbox.agents.model import Agent, Credential, Login
from hive_sandbox.home.config_source import ConfigSource, parse_document
from hive_sandbox.host.files import read_record, read_untrusted, remove_tree, write_record
from hive_sandbox.settings.folders import Folders
from hive_sandbox.text import duration

RECORD_VERSION = 1


class LoginStore:
    def __init__(self, agent: Agent, folders: Folders) -> None:
        self.agent = agent
        self.record = folders.agent_state(agent.name) / "credential.json"
        """A key or token that does not rotate. No sandbox sees this file."""
        self.shared_folder = folders.agent_state(agent.name) / "login"
        """Mounted into sandboxes, which refresh the login there. Its content is untrusted."""

    def stored(self) -> Credential | None:
        record = read_record(self.record, RECORD_VERSION)
        return Credential(record["variables"], record["files"]) if record else None

    def shared(self) -> Credential | None:
        login = self.agent.login
        return read_login(login, self.shared_folder) if login and login.shared else None

    def save(self, credential: Credential) -> None:
        fields = {"variables": dict(credential.variables), "files": dict(credential.files)}
        write_record(self.record, RECORD_VERSION, fields, durable=True)

    def forget(self) -> bool:
        """Returns whether there was a login."""
        existed = self.record.exists() or self.shared() is not None
        self.record.unlink(missing_ok=True)
        remove_tree(self.shared_folder)
        return existed


class ChosenLogin(NamedTuple):
    credential: Credential | None = None
    """None when the sandbox has no way to sign in."""
    shared: bool = False
    """The sandbox uses hive's shared folder, in place of `credential`."""
    notice: str = ""


def choose_login(
    store: LoginStore, source: ConfigSource, host_env: Mapping[str, str], given: Mapping[str, str]
) -> ChosenLogin:
    """In order: `--env`, hive's own login, the host's key variable, the host's access token."""
    agent, login = store.agent, store.agent.login
    if any(map(given.get, agent.secret_variables)):
        return ChosenLogin(Credential())
    if stored := store.stored():
        return ChosenLogin(stored)
    if shared := store.shared():
        # An API key needs no refresh, and as a variable it can be kept outside by the gateway.
        is_key = any(key.variable in shared.variables for key in agent.keys)
        return ChosenLogin(shared) if is_key else ChosenLogin(Credential(), shared=True)
    if keys := {name: host_env[name].strip() for name in agent.secret_variables if host_env.get(name)}:
        return ChosenLogin(Credential(keys), notice=f"signed in with the host's {', '.join(keys)}")
    if not agent.secret_variables or any(host_env.get(name) or given.get(name) for name in agent.keyless_variables):
        return ChosenLogin(Credential())

    cure = f"`hive login {agent.name}`"
    borrowed = _parse(login, source.read_private(login.file), keep=False) if login else None
    if not (login and borrowed):
        return ChosenLogin(notice=f"{agent.name} has no login that hive can use (one in a keychain cannot be borrowed)")
    left = borrowed.expires - time.time() if borrowed.expires else None
    if left is not None and left <= 0:
        return ChosenLogin(notice=f"the host's {agent.name} access token has expired")
    details = filter(None, (f"it expires in {duration(left)}" if left else "it has no stated expiry", login.caution))
    notice = f"borrowed the host's {agent.name} login; {', and '.join(details)}. {cure} gives hive its own"
    return ChosenLogin(borrowed, notice=notice)


def read_login(login: Login, folder: Path) -> Credential | None:
    """The login that a CLI saved in a folder that it could write."""
    return _parse(login, read_untrusted(folder / login.file), keep=True)


def _parse(login: Login, data: bytes | None, *, keep: bool) -> Credential | None:
    try:
        document = parse_document(login.file, data or b"{}")
    except ValueError:
        return None
    return (login.keep if keep and login.keep else login.borrow)(document)
