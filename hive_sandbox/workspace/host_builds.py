"""Dependency folders that only work on the host. A sandbox gets its own in their place."""

import os
import sys

from hive_sandbox.plan.mounts import WORKSPACE
from hive_sandbox.workspace.left_out import VIRTUAL_ENV
from hive_sandbox.workspace.paths import is_within, name_of, names_in, small_text

OTHER_PLATFORMS = ("-darwin-", "-win32-", "-freebsd-", "fsevents")
ENVIRONMENT_FOLDERS = (".tox", ".nox", ".pixi")


def host_builds(left_out: list[str], workspace: str) -> list[str]:
    return [path for path in left_out if _is_host_build(path, workspace)]


def _is_host_build(path: str, workspace: str) -> bool:
    if name_of(path) == "node_modules":
        return sys.platform != "linux" or _has_foreign_binaries(path)
    if name_of(path) in ENVIRONMENT_FOLDERS:
        return True
    if not small_text(f"{path}/{VIRTUAL_ENV}"):
        return False
    # One that an earlier sandbox made names its place inside, and goes on working there.
    activate, inside = small_text(f"{path}/bin/activate"), WORKSPACE + path[len(workspace) :]
    return is_within(workspace, WORKSPACE) or not any(sign + inside in activate for sign in "='\"")


def _has_foreign_binaries(node_modules: str) -> bool:
    top = names_in(node_modules)
    packages = top + [
        f"{s}/-{name}" for s in top if s[0] == "@" or s == ".pnpm" for name in names_in(f"{node_modules}/{s}")
    ]
    names = "\n".join(packages).replace("+", "-")
    if "-linux-" not in names and any(platform in names for platform in OTHER_PLATFORMS):
        return True
    return any(
        not _is_elf(f"{node_modules}/{package}/build/Release/{name}")
        for package in top
        for name in names_in(f"{node_modules}/{package}/build/Release")
        if name.endswith(".node")
    )


def _is_elf(path: str) -> bool:
    try:
        with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
            return file.read(4) == b"\x7fELF"
    except OSError:
        return True
