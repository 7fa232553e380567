"""Keeps a project's folders, where a sandbox can write, out of the places that hive loads programs and code from."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path


def outside(folders: Iterable[str], project: Path) -> list[str]:
    return [f for f in folders if f.startswith("/") and not f"{os.path.realpath(f)}/".startswith(f"{project}/")]


def safe_environment(env: Mapping[str, str], project: Path, user_home: Path) -> Mapping[str, str]:
    """`env` without entries such as `node_modules/.bin` or an activated `.venv/bin`."""
    if user_home.is_relative_to(project):
        return env  # Never a workspace, and it holds the user's own programs.
    paths = {name: ":".join(outside(env[name].split(":"), project)) for name in ("PATH", "PYTHONPATH") if name in env}
    return {**env, **paths, "PATH": paths.get("PATH") or os.defpath}
