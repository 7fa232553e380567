"""Readers for each kind of value. Files, variables and flags all go through these."""

import posixpath
import re
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import TypeVar

from hive_sandbox.settings.folders import host_path
from hive_sandbox.settings.model import ExtraMount, Port
from hive_sandbox.settings.node import Node
from hive_sandbox.text import suggestion

T = TypeVar("T")
Reader = Callable[[Node], T]

YES, NO = ("true", "yes", "on", "1"), ("false", "no", "off", "0")
ACCESS_WORDS = {
    "read-only": "read-only",
    "read-write": "read-write",
    "ro": "read-only",
    "rw": "read-write",
    "writable": "read-write",
}


def invalid(node: Node, what: str, hint: str) -> Exception:
    return node.error(f"`{node.text()[:80]}` is not {what}", hint)


def choice(meanings: Mapping[str, T], what: str) -> Reader[T]:
    def read(node: Node) -> T:
        word = node.text().lower()
        if word not in meanings:
            raise invalid(node, what, suggestion(word, meanings))
        return meanings[word]

    return read


def matching(pattern: str, what: str, hint: str) -> Reader[str]:
    def read(node: Node) -> str:
        if not re.fullmatch(pattern, node.text(), re.ASCII):
            raise invalid(node, what, hint)
        return node.text()

    return read


def each(read: Reader[T]) -> Reader[tuple[T, ...]]:
    return lambda node: tuple(read(item) for item in node.items())


def fields(node: Node, known: Collection[str], required: Collection[str] = ()) -> dict[str, Node]:
    """A table's entries that have a value, with unknown and missing keys refused."""
    for key, entry in node.table().items():
        if key not in known:
            raise entry.error(f"unknown key {key[:80]}", suggestion(key, known))
    table = {key: entry for key, entry in node.table().items() if entry.value is not None}
    for key in required:
        if key not in table:
            raise node.error(f"`{key}` is missing", f"This entry needs {', '.join(required)}.")
    return table


boolean = choice(dict.fromkeys(YES, True) | dict.fromkeys(NO, False), "true or false")
access = choice(ACCESS_WORDS, "an access mode")


def whole_number(node: Node) -> int:
    return int(matching(r"0*[1-9]\d{0,8}", "a whole number above zero", "Write digits only, such as 8.")(node))


def number(node: Node) -> float:
    hint = "Write a number above zero, such as 2 or 0.5."
    return float(matching(r"(?=.*[1-9])(\d{1,8}(\.\d{0,9})?|\.\d{1,9})", "a positive number", hint)(node))


def byte_size(node: Node) -> int:
    found = re.fullmatch(r"(\d{1,9}(?:\.\d{1,9})?) ?([kmgt])(?:i?b)?", node.text().lower(), re.ASCII)
    if not found or not float(found[1]):
        raise invalid(node, "a size", "Write a number and a unit, such as 512m or 4g.")
    return int(float(found[1]) * 1024 ** ("kmgt".index(found[2]) + 1))


def port_number(node: Node) -> int:
    text = node.text()
    if not (re.fullmatch(r"[0-9]{1,5}", text) and 0 < int(text) < 65536):
        raise invalid(node, "a port", "Use a number from 1 to 65535.")
    return int(text)


def port(node: Node) -> Port:
    host, colon, sandbox = node.text().partition(":")
    return Port(port_number(Node(host, node.where)), port_number(Node(sandbox if colon else host, node.where)))


def network(node: Node) -> str:
    name = matching(r"[A-Za-z0-9][\w.-]{0,62}", "a network name", "Use letters, digits, dots and dashes.")(node)
    if name.lower() in ("host", "none", "private", "bridge", "default", "slirp4netns", "pasta", "container", "ns"):
        raise invalid(node, "a bridge network's name", "Use a name such as hive-net. For no network: --egress none.")
    return name


def registry(node: Node) -> str:
    hint = "Write a host and an optional path, such as ghcr.io/my-org, with no https:// in front."
    return matching(r"[\w.-]+(:\d+)?(/[\w.-]+)*/?", "a registry", hint)(node).rstrip("/").lower()


def inner_path(node: Node) -> str:
    """A path or pattern that stays inside some folder."""
    path = posixpath.normpath(node.text())
    if path.startswith(("/", "~")) or path == "." or ".." in path.split("/"):
        raise invalid(node, "a relative path", "Write it from the folder's top, with no leading / and no `..`.")
    return path


def mount(node: Node, user_home: Path) -> ExtraMount:
    table = _mount_flag(node) if isinstance(node.value, str) else _mount_entry(node)
    target = posixpath.normpath(table["container"].text())
    if not target.startswith("/mnt/") or not target.isprintable():
        raise invalid(table["container"], "a place under /mnt/", "Use a path such as /mnt/notes.")
    return ExtraMount(
        host_path(table["host"].text(), user_home, table["host"].where),
        target,
        writable="mode" in table and access(table["mode"]) == "read-write",
        allow_dangerous="allowDangerousHostPath" in table and boolean(table["allowDangerousHostPath"]),
    )


def _mount_entry(node: Node) -> dict[str, Node]:
    table = fields(node, ("name", "host", "container", "mode", "allowDangerousHostPath"), required=("host",))
    if "container" not in table:
        if "name" not in table:
            raise node.error("the mount has no place inside", "Add `container: /mnt/NAME`.")
        table["container"] = Node("/mnt/" + table["name"].text(), table["name"].where)
    return table


def _mount_flag(node: Node) -> dict[str, Node]:
    # The host's side may hold colons, so the split is at the last `:/`.
    host, found, rest = node.text().rpartition(":/")
    if not (host and found):
        raise invalid(node, "a mount", "Write HOST:/mnt/NAME, with :rw at the end to allow writes.")
    target, colon, mode = rest.partition(":")
    parts = {"host": host, "container": "/" + target, **({"mode": mode} if colon else {})}
    return {key: Node(value, node.where) for key, value in parts.items()}
