"""YAML as a tree of nodes. Every scalar stays text, so `off` is never false and `1.10` never 1.1."""

from collections.abc import Iterator

import yaml

from hive_sandbox.errors import HiveError
from hive_sandbox.settings.node import MAX_BYTES, Node, decode

MAX_DEPTH = 16
TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep"
LOADER = yaml.CBaseLoader if yaml.__with_libyaml__ else yaml.BaseLoader
SYNTAX_HINT = "Use plain spaces, not tabs or no-break spaces, and quote values that hold `: ` or start with `*`."


def parse_yaml(data: bytes, name: str) -> Node:
    text = decode(data, name)
    try:
        return _Reader(yaml.parse(text, Loader=LOADER), name).document()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        # The scanner looks ahead, so it can reach a limit of its own first.
        if "nesting depth" in str(error.problem):
            raise HiveError(f"{name}:{line}: {TOO_DEEP}", "Flatten it.") from None
        raise HiveError(f"{name}:{line}: broken YAML: {error.problem}", SYNTAX_HINT) from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise HiveError(f"{name}:{line}: broken YAML: {error.reason}", "Save the file as plain UTF-8 text.") from None


class _Reader:
    def __init__(self, events: Iterator[yaml.Event], name: str) -> None:
        self.events, self.name = events, name
        self.anchors: dict[str | None, tuple[Node, int]] = {}
        self.expanded_size = 0

    def document(self) -> Node:
        found = Node(None, self.name)
        for event in self.events:
            if isinstance(event, yaml.DocumentStartEvent):
                document = self.node(next(self.events), 0)
                if None not in (found.value, document.value):
                    raise document.error("a second YAML document", "Remove the `---` line above it.")
                found = found if document.value is None else document
        return found

    def node(self, event: yaml.Event, depth: int) -> Node:
        assert isinstance(event, yaml.NodeEvent) and event.start_mark
        node = Node(None, f"{self.name}:{event.start_mark.line + 1}")
        if depth > MAX_DEPTH:
            raise node.error(TOO_DEEP, "Flatten it.")
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise node.error(f"unknown alias *{event.anchor}", SYNTAX_HINT)
            target, size = self.anchors[event.anchor]
            self.grow(size, node)
            return target
        size_before = self.expanded_size
        self.grow(1, node)
        if isinstance(event, yaml.ScalarEvent):
            self.grow(len(event.value), node)
            is_null = not event.style and event.value in ("", "null", "Null", "NULL")
            node = Node(None if is_null else event.value, node.where)
        elif isinstance(event, yaml.SequenceStartEvent):
            node = Node(list(self.members(depth)), node.where)
        else:
            node = Node(self.mapping(depth), node.where)
        if event.anchor:
            self.anchors[event.anchor] = node, self.expanded_size - size_before
        return node

    def members(self, depth: int) -> Iterator[Node]:
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            yield self.node(event, depth + 1)

    def mapping(self, depth: int) -> dict[str, Node]:
        own: dict[str, Node] = {}
        members = self.members(depth)
        for key in members:
            if key.text() in own:
                raise key.error(f"{key.text()} is repeated", f"Merge it with the one at {own[key.text()].where}.")
            own[key.text()] = Node(next(members).value, key.where)
        merged = own.pop("<<", Node(None, "")).items()
        return {key: value for source in reversed(merged) for key, value in source.table().items()} | own

    def grow(self, size: int, node: Node) -> None:
        self.expanded_size += size
        if self.expanded_size > MAX_BYTES:
            raise node.error("aliases expand the file past 1 MiB", "Write the values out.")
