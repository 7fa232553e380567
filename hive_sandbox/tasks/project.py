"""A repository and its tasks: what every operation on tasks starts from."""

import os
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path

from hive_sandbox.host.search_paths import safe_environment
from hive_sandbox.settings.folders import Folders
from hive_sandbox.settings.model import Settings
from hive_sandbox.tasks.model import Flag
from hive_sandbox.tasks.repository import Repository
from hive_sandbox.tasks.store import TaskStore
from hive_sandbox.workspace.git_folders import checkout_above


class TaskProject:
    """It remembers settings and git config, so each operation makes its own."""

    def __init__(self, folder: Path, env: Mapping[str, str]) -> None:
        top = str(folder) if os.path.lexists(folder / ".git") else checkout_above(str(folder))
        self.folders = Folders.locate(env)
        self.env = dict(safe_environment(env, Path(top or folder), self.folders.user_home))
        self.repository = Repository.find(folder, self.env)
        self.path = self.repository.folder
        self.store = TaskStore.of(self.path, self.folders)

    def settings(self, flags: Iterable[Flag] = ()) -> Settings:
        from hive_sandbox.settings.load import with_flags

        # Tasks run side by side, so none may claim a port of the host. And a clone is there to be written.
        return with_flags(self._settings, self.folders, flags)._replace(ports=(), read_only=False)

    @cached_property
    def _settings(self) -> Settings:
        from hive_sandbox.host.project_trust import effective_settings

        return effective_settings(self.env, self.folders, self.path)
