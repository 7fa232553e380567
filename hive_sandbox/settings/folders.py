"""Where hive keeps things."""

import hashlib
import os
import re
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import platformdirs

from hive_sandbox.errors import HiveError


class Folders(NamedTuple):
    user_home: Path
    home: Path
    """Config and whatever must last: `~/.hive`."""
    cache: Path
    """Safe to delete."""
    runtime: Path
    """Files of running sandboxes, and locks."""

    @classmethod
    def locate(cls, env: Mapping[str, str]) -> "Folders":
        user_home = Path(os.path.realpath(env.get("HOME") or Path.home()))
        home = host_path(env.get("HIVE_HOME") or "~/.hive", user_home, "HIVE_HOME")
        # platformdirs warns on stderr when it falls back from XDG_RUNTIME_DIR, which is usual under su and cron.
        with warnings.catch_warnings(action="ignore"):
            cache, runtime = platformdirs.user_cache_dir("hive"), platformdirs.user_runtime_dir("hive")
        return cls(user_home, *(Path(os.path.realpath(path)) for path in (home, cache, runtime)))

    @property
    def runs(self) -> Path:
        """Holds one folder per live run, named by its id."""
        return self.runtime / "runs"

    @property
    def unfinished(self) -> Path:
        """Has an entry for each run whose workspace still needs its closing check."""
        return self.home / "unfinished"

    def agent_state(self, agent: str) -> Path:
        return self.home / "state" / agent

    def project_state(self, project: Path) -> Path:
        """hive's records about a project. Never mounted into a sandbox."""
        return self.home / "projects" / project_key(project)

    def project_cache(self, project: Path) -> Path:
        """Its subfolders are mounted into the project's sandboxes, so their content is untrusted."""
        return self.cache / "projects" / project_key(project)


def project_key(project: Path) -> str:
    """A folder name for a project's real path: readable, unique, and free of odd characters."""
    readable = re.sub(r"[^A-Za-z0-9]+", "-", project.name).strip("-")[:32] or "project"
    return f"{readable}-{hashlib.sha256(os.fsencode(project)).hexdigest()[:16]}"


def host_path(text: str, user_home: Path, where: str) -> Path:
    """Read a host path as settings and flags give it: absolute, or starting with `~`."""
    if re.search(r"\$[A-Za-z_{]", text):
        raise HiveError(f"{where}: variables are not expanded in {text}", "Write the path out, or use ~.")
    if "\0" in text:
        raise HiveError(f"{where}: the path holds a NUL character", "Remove it.")
    if text == "~" or text.startswith("~/"):
        return user_home / text[2:].lstrip("/")
    if not text.startswith("/"):
        raise HiveError(f"{where}: {text} is not an absolute path", "Start it with / or ~/.")
    return Path(text)
