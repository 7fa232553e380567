"""What a sandbox's file system is made of."""

from pathlib import Path
from typing import Literal, NamedTuple

WORKSPACE = "/workspace"
HOME = "/home/agent"
RUN_FILES = "/hive/run"
"""The `shared` subfolder of the run's folder, read-only."""


class Mount(NamedTuple):
    """Order does not matter: a deeper target always lies on top.

    `overlay` is a writable view of a folder whose changes are thrown away. `tmpfs` is an empty folder in
    memory, and has no source.
    """

    kind: Literal["read-only", "read-write", "overlay", "tmpfs"]
    source: Path | None
    target: str
