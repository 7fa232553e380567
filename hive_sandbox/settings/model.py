"""The effective settings, frozen."""

from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

from hive_sandbox.agents.model import Agent
from hive_sandbox.agents.table import BUILT_IN


class ExtraMount(NamedTuple):
    host: Path
    container: str
    writable: bool = False
    allow_dangerous: bool = False


class Port(NamedTuple):
    host: int
    sandbox: int


class Settings(NamedTuple):
    """Each field is described by its row in `options.OPTIONS`."""

    network: str = "hive-net"
    registry: str = ""
    tls_verify: bool = True
    base_image: str = ""
    config_mode: str = "read-only"
    config_paths: Mapping[str, Path] = MappingProxyType({})
    config_include: tuple[str, ...] = ()
    gh_token_mode: str = "off"
    beads: bool = False
    beads_version: str = "1.0.4"
    mounts: tuple[ExtraMount, ...] = ()
    ports: tuple[Port, ...] = ()
    host_ports: tuple[int, ...] = ()
    egress_mode: str = "internet"
    egress_allow: tuple[str, ...] = ()
    hide: tuple[str, ...] = ()
    reveal: tuple[str, ...] = ()
    read_only: bool = False
    snapshot: bool = True
    history_days: int = 30
    history_size: int = 2 * 1024**3
    timeout: float = 0
    memory: int = 0
    cpus: float = 0
    processes: int = 4096
    task_concurrency: int = 4
    apt_packages: tuple[str, ...] = ()
    npm_packages: tuple[str, ...] = ()
    python_packages: tuple[str, ...] = ()
    containerfile: str = ""
    build_files: tuple[str, ...] = ()
    build_inputs: Mapping[str, bytes] = MappingProxyType({})
    """The content of `containerfile` and `build_files` as the user approved it."""
    agents: Mapping[str, Agent] = BUILT_IN
    sources: Mapping[str, str] = MappingProxyType({})
    """Where each option that is not at its default came from, by YAML key."""
    notices: tuple[str, ...] = ()
