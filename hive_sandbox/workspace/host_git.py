"""The host's git, used only in ways that read no config, hook or program of the workspace."""

import os
from collections.abc import Mapping
from pathlib import Path

from hive_sandbox.host import process
from hive_sandbox.host.search_paths import safe_environment

ConfigEntry = tuple[str, str | None]
PATIENCE_SECONDS = 10


class HostGit:
    def __init__(self, env: Mapping[str, str], workspace: str) -> None:
        self.home = env.get("HOME") or os.path.expanduser("~")
        self.user_configs = (
            env.get("GIT_CONFIG_SYSTEM") or "/etc/gitconfig",
            f"{env.get('XDG_CONFIG_HOME') or self.home + '/.config'}/git/config",
            env.get("GIT_CONFIG_GLOBAL") or f"{self.home}/.gitconfig",
        )
        self._env, self._workspace = env, workspace
        self._configs: dict[str, list[ConfigEntry] | None] = {}

    def run(self, *args: str, stdin: str, env: Mapping[str, str]) -> str | None:
        """None if git fails or is not installed."""
        path = safe_environment(self._env, Path(self._workspace), Path(self.home)).get("PATH", os.defpath)
        plain = {"PATH": path, "GIT_CONFIG_NOSYSTEM": "1", **env}
        try:
            done = process.run(["git", *args], env=plain, cwd="/", stdin=os.fsencode(stdin), timeout=PATIENCE_SECONDS)
        except process.MissingProgram:
            return None
        return os.fsdecode(done.stdout) if done.ok else None

    def config(self, text: str) -> list[ConfigEntry] | None:
        """The entries of one config file, without following its includes. None if git cannot read it."""
        if text and text not in self._configs:
            listed = self.run("config", "--file=-", "--no-includes", "--null", "--list", stdin=text, env={})
            split = (entry.partition("\n") for entry in (listed or "").split("\0")[:-1])
            self._configs[text] = None if listed is None else [(k, v if has else None) for k, has, v in split]
        return self._configs.get(text, [])
