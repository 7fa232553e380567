"""Makes the host paths in an agent's settings resolve inside."""

import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

from hive_sandbox.home.config_source import ConfigSource
from hive_sandbox.plan.mounts import HOME, WORKSPACE

COMMAND_KEYS = ("command", "args", "bash", "notify")
IN_THE_IMAGE = ("bash", "sh", "zsh", "node", "npm", "npx", "python", "python3", "uv", "uvx", "git", "gh", "jq")
SYSTEM_FOLDERS = ("/bin/", "/usr/bin/", "/dev/", "/tmp/", "/etc/", "/proc/", "/mnt/", WORKSPACE)
PATH_IN_COMMAND = r"""(?<![^\s"'=;(|&])(?:~|\$HOME|\$\{HOME\})?/[^\s"';)|&]+"""


def translate(value: Any, places: Mapping[str, str]) -> Any:
    """A copy of a document in which each host place is replaced by its place inside."""
    if isinstance(value, dict):
        return {translate(key, places): translate(inner, places) for key, inner in value.items()}
    if isinstance(value, list):
        return [translate(inner, places) for inner in value]
    if isinstance(value, str) and (named := [place for place in places if place in value]):
        longest_first = "|".join(map(re.escape, sorted(named, key=len, reverse=True)))
        return re.sub(rf"(?<![\w.-])(?:{longest_first})(?![\w.-])", lambda found: places[found[0]], value)
    return value


def resolve_commands(source: ConfigSource, projected: tuple[str, ...]) -> list[str]:
    """Bring in the config files that commands name. Returns the host paths that stay out of reach."""
    missing: list[str] = []

    def resolve(path: str) -> str:
        inside = re.sub(r"^(~|\$HOME|\$\{HOME\})", HOME, path)
        if inside.startswith(source.target + "/"):
            top = inside.removeprefix(source.target + "/").partition("/")[0]
            source.include((top,))
            if top not in source.entries:
                missing.append(path)
        elif os.path.basename(path) in IN_THE_IMAGE and not path.startswith(("/bin/", "/usr/bin/", WORKSPACE)):
            return os.path.basename(path)
        elif not inside.startswith(projected):
            on_host = inside.replace(HOME, str(source.user_home), 1)
            is_own = on_host.startswith(f"{source.user_home}/")
            if os.path.exists(on_host) and (is_own or not inside.startswith(SYSTEM_FOLDERS)):
                missing.append(path)
        return path

    def in_command(text: Any) -> Any:
        if isinstance(text, list):
            return [in_command(word) for word in text]
        is_text = isinstance(text, str) and "/" in text
        return re.sub(PATH_IN_COMMAND, lambda found: resolve(found[0]), text) if is_text else text

    for table in (table for document in source.settings.values() for table in _tables(document)):
        for key, value in list(table.items()):
            if key in COMMAND_KEYS:
                table[key] = in_command(value)
            elif key.endswith("_file") and isinstance(value, str):
                # A CLI refuses to start when such a file is missing.
                before = len(missing)
                resolve(value if value.startswith(("/", "~")) else f"{source.target}/{value.removeprefix('./')}")
                if len(missing) > before:
                    del table[key]
    return list(dict.fromkeys(missing))


def _tables(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list):
        for inner in value:
            yield from _tables(inner)
