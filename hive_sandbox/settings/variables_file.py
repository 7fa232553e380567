"""`KEY=VALUE` files, as a shell user would write them. Nothing in them is expanded or run."""

import re

from hive_sandbox.settings.node import Node, decode

NAME = r"(?:export\s+)?([A-Za-z_][A-Za-z0-9_]*)"
QUOTED = r"""(["'])(.*?)\1\s*+(?:#.*)?"""


def parse_variables(data: bytes, name: str) -> dict[str, Node]:
    found: dict[str, Node] = {}
    for number, line in enumerate(decode(data, name).splitlines(), 1):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        left, equals, right = line.partition("=")
        node = Node(right, f"{name}:{number}")
        key = re.fullmatch(NAME, left.strip())
        if not (equals and key):
            raise node.error("expected KEY=VALUE", "Write a line such as HIVE_NETWORK=hive-net, or start it with #.")
        if key[1] in found:
            raise node.error(f"{key[1]} is repeated", f"Remove this line or {found[key[1]].where}.")
        found[key[1]] = Node(_unquote(node, right), node.where)
    return found


def _unquote(node: Node, text: str) -> str:
    if not text.lstrip().startswith(("'", '"')):
        return re.split(r"\s#", text, maxsplit=1)[0].strip()
    quoted = re.fullmatch(QUOTED, text.strip())
    if not quoted:
        raise node.error("the quotes do not match", "Put the whole value in one pair of quotes.")
    return quoted[2]
