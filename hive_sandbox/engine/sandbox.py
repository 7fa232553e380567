"""A container that is up, and whose command is still held back."""

from typing import NamedTuple

from hive_sandbox.engine.podman import Podman


class Sandbox(NamedTuple):
    podman: Podman
    name: str
    pid: int | None
    """The host's id for the container's first process. None with a remote engine."""
    resolv_conf: str
    routes: str
    """The text of `/proc/net/route` inside."""
