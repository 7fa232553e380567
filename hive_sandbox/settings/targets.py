"""The targets of `--allow` and `egress.allow`."""

from hive_sandbox.settings.node import Node


def read_target(node: Node) -> str:
    return node.text().lower()
