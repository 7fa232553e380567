"""Layers files, variables and flags into one `Settings`."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from hive_sandbox.errors import USAGE, HiveError
from hive_sandbox.settings.folders import Folders
from hive_sandbox.settings.model import Settings
from hive_sandbox.settings.node import MAX_BYTES, Node
from hive_sandbox.settings.options import Option, option_table
from hive_sandbox.text import suggestion

FORMAT_VERSION = "1"


class Choice(NamedTuple):
    """One option, set in one place."""

    option: Option
    value: Any
    where: str


def choose(option: Option, node: Node) -> Choice:
    return Choice(option, option.read(node), node.where)


def apply(settings: Settings, choices: Iterable[Choice]) -> Settings:
    for option, value, where in choices:
        old = getattr(settings, option.field)
        if isinstance(old, tuple):
            value = tuple(dict.fromkeys((*old, *value)))
            where = ", ".join(dict.fromkeys(filter(None, (settings.sources.get(option.key), where))))
        elif isinstance(old, Mapping):
            value = {**old, **value}
        settings = settings._replace(**{option.field: value}, sources={**settings.sources, option.key: where})
    return settings


def user_settings(env: Mapping[str, str], folders: Folders) -> Settings:
    """The user's two files, then the variables."""
    options = option_table(folders.user_home)
    by_variable = {name: option for option in options.values() for name in reversed(option.variables)}
    choices = []
    if data := _read(folders.home / "config"):
        from hive_sandbox.settings.variables_file import parse_variables

        for name, node in parse_variables(data, str(folders.home / "config")).items():
            if name not in by_variable:
                raise node.error(f"unknown key {name[:80]}", suggestion(name, by_variable))
            if node.text():
                choices.append(choose(by_variable[name], node))
    if data := _read(folders.home / "config.yaml"):
        for option, node in yaml_entries(data, str(folders.home / "config.yaml"), options):
            if option.project_only:
                raise node.error(f"{option.key} belongs to a project", "Move it to the project's .hive.yaml.")
            choices.append(choose(option, node))
    choices += [choose(option, Node(env[name], name)) for name, option in by_variable.items() if env.get(name)]
    return apply(Settings(), choices)


def with_flags(settings: Settings, folders: Folders, flags: Iterable[tuple[str, str, str]]) -> Settings:
    """Lay (flag, option key, value) triples over `settings`."""
    options = option_table(folders.user_home)
    try:
        return apply(settings, [choose(options[key], Node(value, flag)) for flag, key, value in flags])
    except HiveError as error:
        raise HiveError(error.message, error.hint, USAGE) from None


def token_flags(settings: Settings, *, wanted: bool) -> list[tuple[str, str, str]]:
    """What `--gh-token` means: a Podman secret, unless the user has chosen a mode."""
    return [("--gh-token", "github.tokenMode", "podman-secret")] if wanted and settings.gh_token_mode == "off" else []


def yaml_entries(data: bytes, name: str, options: Mapping[str, Option]) -> list[tuple[Option, Node]]:
    from hive_sandbox.settings.yaml_file import parse_yaml

    root = dict(parse_yaml(data, name).table())
    version = root.pop("version", None)
    if version and version.text() != FORMAT_VERSION:
        raise version.error(f"this hive reads format version {FORMAT_VERSION} only", "Upgrade hive.")
    found: dict[str, Node] = {}
    for key, node in _flatten(root, "", options):
        if key in found:
            raise node.error(f"{key} is repeated", f"Merge it with the one at {found[key].where}.")
        found[key] = node
    return [(options[key], node) for key, node in found.items() if node.value not in (None, "")]


def _flatten(table: Mapping[str, Node], prefix: str, options: Mapping[str, Option]) -> Iterator[tuple[str, Node]]:
    for name, node in table.items():
        key = prefix + name
        inner = [known for known in options if known.startswith(key + ".")]
        if key in options:
            yield key, node
        elif inner and isinstance(node.value, str | list):
            raise node.error(f"{key} is a section, not a value", f"Set a key under it, such as {inner[0]}.")
        elif inner:
            yield from _flatten(node.table(), key + ".", options)
        else:
            sections = {known.rpartition(".")[0] for known in options} - {""}
            misplaced = [known for known in options if known.endswith("." + name)]
            hint = suggestion(key, [*options, *sorted(sections)])
            raise node.error(
                f"unknown key {key[:80]}", f"Did you mean {misplaced[0]}?" if len(misplaced) == 1 else hint
            )


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(MAX_BYTES + 1)
    except FileNotFoundError:
        return b""
