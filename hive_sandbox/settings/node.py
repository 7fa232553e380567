"""A value as the user wrote it, with the place where it stands."""

from typing import NamedTuple

from hive_sandbox.errors import HiveError

MAX_BYTES = 1 << 20


class Node(NamedTuple):
    value: "str | list[Node] | dict[str, Node] | None"
    where: str
    """A file and line, a variable or a flag."""

    def error(self, problem: str, hint: str) -> HiveError:
        return HiveError(f"{self.where}: {problem}", hint)

    def text(self) -> str:
        if not isinstance(self.value, str):
            raise self.error("expected a single value", "Write it as `key: value`.")
        if "\0" in self.value:
            raise self.error("the value holds a NUL character", "Remove it.")
        return self.value.strip()

    def items(self) -> "list[Node]":
        """A list's members. A lone value counts as a list of one."""
        members = self.value if isinstance(self.value, list) else [self]
        return [member for member in members if member.value is not None]

    def table(self) -> "dict[str, Node]":
        if self.value is None:
            return {}
        if not isinstance(self.value, dict):
            raise self.error("expected `key: value` lines", "Check the indentation, and the space after each colon.")
        return self.value


def decode(data: bytes, name: str) -> str:
    if len(data) > MAX_BYTES:
        raise HiveError(f"{name} is larger than 1 MiB", "Check that it is the right file.")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise HiveError(f"{name}:{line}: the file is not UTF-8 text", "Save it as UTF-8.") from None
