"""What every verb gets, and the ways it may speak."""

import json
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from hive_sandbox.engine.podman import Podman
from hive_sandbox.errors import HiveError
from hive_sandbox.host.files import is_locked
from hive_sandbox.host.search_paths import outside, safe_environment
from hive_sandbox.settings.folders import Folders
from hive_sandbox.settings.model import Settings
from hive_sandbox.text import printable, status_line

JSON_VERSION = 1


class Context:
    def __init__(self, env: Mapping[str, str]) -> None:
        self.folders = Folders.locate(env)
        with suppress(HiveError):
            env = safe_environment(env, self.project, self.folders.user_home)
        self.env = env
        self.podman = Podman(env)
        self.quiet = False

    def shield_imports(self) -> None:
        """hive imports some modules only after a run, and must not find them in the project."""
        with suppress(HiveError):
            if not self.folders.user_home.is_relative_to(self.project):
                own = (sys.prefix + "/", sys.base_prefix + "/")
                sys.path[:] = [place for place in sys.path if place.startswith(own) or outside([place], self.project)]

    @cached_property
    def project(self) -> Path:
        """The real path of the current folder."""
        try:
            return Path(os.getcwd())
        except FileNotFoundError:
            raise HiveError("the current folder no longer exists", "Change to a project folder.") from None

    @cached_property
    def settings(self) -> Settings:
        from hive_sandbox.host.project_trust import effective_settings

        return effective_settings(self.env, self.folders, self.project)

    @cached_property
    def user_settings(self) -> Settings:
        """Without the project's, for verbs that are not about a project."""
        from hive_sandbox.settings.load import user_settings

        return user_settings(self.env, self.folders)

    @cached_property
    def engine(self) -> Podman:
        """`podman`, with its machine running where it has one."""
        if self.podman.has_machine:
            from hive_sandbox.engine.machine import start_machine

            start_machine(self.podman, self.folders, self.say)
        return self.podman

    def recover(self) -> None:
        """Finish the runs that a crash left open."""
        with suppress(FileNotFoundError):
            if any(not is_locked(self.folders.runs / name) for name in os.listdir(self.folders.unfinished)):
                from hive_sandbox.launcher.leftovers import sweep
                from hive_sandbox.workspace.recovery import recover

                sweep(self.podman, self.folders)
                recover(self.folders, warn)

    def say(self, line: str) -> None:
        """A status line on stderr, which `--quiet` drops."""
        if not self.quiet:
            warn(line)


def warn(line: str) -> None:
    """A line on stderr that `--quiet` keeps."""
    with suppress(OSError):
        sys.stderr.write(status_line(line))
        sys.stderr.flush()


def confirm(question: str) -> bool:
    """Ask at the terminal. Without one the answer is no."""
    if not sys.stdin.isatty():
        return False
    print(f"{printable(question)} [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def print_json(**fields: object) -> None:
    print(json.dumps({"version": JSON_VERSION, **fields}, indent=2, default=str))


def format_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    cells = [list(header), *([printable(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
