"""Reads a project's `.hive.yaml`, and records outside the project which content the user approved."""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from hive_sandbox.errors import HiveError
from hive_sandbox.host.files import read_record, read_untrusted, write_record
from hive_sandbox.settings.folders import Folders
from hive_sandbox.settings.load import Choice, apply, user_settings
from hive_sandbox.settings.model import Settings
from hive_sandbox.settings.project import PROJECT_FILE, project_choices, widens

RECORD_VERSION = 1


class ProjectConfig(NamedTuple):
    choices: list[Choice]
    files: dict[str, bytes]
    """`.hive.yaml` and the build files that it names."""

    @property
    def hashes(self) -> dict[str, str]:
        return {name: hashlib.sha256(data).hexdigest() for name, data in self.files.items()}


def read_project(project: Path, folders: Folders) -> ProjectConfig | None:
    if not os.path.lexists(project / PROJECT_FILE):
        return None
    files = {PROJECT_FILE: _read(project, PROJECT_FILE)}
    choices = project_choices(files[PROJECT_FILE], folders.user_home)
    named = apply(Settings(), choices)
    files |= {name: _read(project, name) for name in (named.containerfile, *named.build_files) if name}
    return ProjectConfig(choices, files)


def effective_settings(env: Mapping[str, str], folders: Folders, project: Path) -> Settings:
    settings = user_settings(env, folders)
    config = read_project(project, folders)
    if config is None:
        return settings
    # A variable is the user's word for this very run, so a project may tighten it but not widen it.
    wider = [choice for choice in config.choices if widens(choice, settings)]
    if wider and not is_trusted(config, project, folders):
        keys = ", ".join(choice.option.key for choice in wider)
        notice = f"{PROJECT_FILE} is not trusted, so this run goes without its {keys}. Review it with `hive trust`."
        return apply(settings, [c for c in config.choices if c not in wider])._replace(notices=(notice,))
    overruled = [choice for choice in wider if any(map(env.get, choice.option.variables))]
    inputs = {name: data for name, data in config.files.items() if name != PROJECT_FILE}
    return apply(settings, [c for c in config.choices if c not in overruled])._replace(build_inputs=inputs)


def is_trusted(config: ProjectConfig, project: Path, folders: Folders) -> bool:
    record = read_record(trust_record(project, folders), RECORD_VERSION)
    return record is not None and record["hashes"] == config.hashes


def trusted_texts(project: Path, folders: Folders) -> dict[str, str]:
    """The files as they were when last approved, to show what has changed."""
    record = read_record(trust_record(project, folders), RECORD_VERSION)
    return record["texts"] if record else {}


def trust(config: ProjectConfig, project: Path, folders: Folders) -> None:
    texts = {name: data.decode(errors="replace") for name, data in config.files.items()}
    write_record(trust_record(project, folders), RECORD_VERSION, {"hashes": config.hashes, "texts": texts})


def trust_record(project: Path, folders: Folders) -> Path:
    return folders.project_state(project) / "trust.json"


def _read(project: Path, name: str) -> bytes:
    path = project / name
    data = read_untrusted(path) if os.path.realpath(path) == str(path) else None
    if data is None:
        hint = "It must be a regular file of at most 1 MiB in the project, and not a link."
        raise HiveError(f"cannot read {name}", hint)
    return data
