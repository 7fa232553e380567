"""The option table: one row gives an option's key, variable, reader, help and its rule in `.hive.yaml`."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from hive_sandbox.agents.table import BUILT_IN, SHARED_CONFIG
from hive_sandbox.settings import values
from hive_sandbox.settings.custom_agents import npm_package, read_agents
from hive_sandbox.settings.folders import host_path
from hive_sandbox.settings.node import Node
from hive_sandbox.settings.values import boolean, choice, each, matching

Tightens = Callable[[Any, Any], bool]
"""Whether a project's value gives no more access than the user's."""

EGRESS_MODES = ("none", "allowlist", "internet", "open")
TOKEN_MODES = ("off", "podman-secret", "env-file")


class Option(NamedTuple):
    key: str
    field: str
    """In `Settings`. A tuple or a mapping there collects the values of every source."""
    read: Callable[[Node], Any]
    help: str
    variables: tuple[str, ...] = ()
    project: Tightens | None = None
    """None keeps the option out of `.hive.yaml`."""
    project_only: bool = False


def ordered(*tightest_first: object) -> Tightens:
    return lambda new, old: tightest_first.index(new) <= tightest_first.index(old)


def lower(new: float, old: float) -> bool:
    return not old or new <= old


def needs_trust(new: object, old: object) -> bool:
    return not new or new == old


def allow_target(node: Node) -> str:
    from hive_sandbox.settings.targets import read_target

    return read_target(node)


def option_table(user_home: Path) -> Mapping[str, Option]:
    def config_path(name: str) -> Callable[[Node], dict[str, Path]]:
        return lambda node: {name: host_path(node.text(), user_home, node.where)}

    token_words = {mode: mode for mode in TOKEN_MODES}
    token_words |= dict.fromkeys(values.NO, "off") | dict.fromkeys(values.YES, "env-file")
    image = matching(r"\w[\w.:/@-]*", "an image name", "Write a name such as docker.io/library/node:24-slim.")
    version = matching(r"\w[\w.+-]*", "a version", "Write one such as 1.0.4.")
    apt_package = matching(r"[a-z0-9][\w.+:=~-]*", "a Debian package", "Write NAME or NAME=VERSION.")
    python_package = matching(r"\w[\w.,\[\]<>=!~*+ -]*", "a Python package", "Write NAME or NAME==VERSION.")
    rows = (
        Option("network", "network", values.network, "the Podman bridge network, created when missing",
               ("HIVE_NETWORK",)),
        Option("registry", "registry", values.registry, "where to pull and push images", ("HIVE_REGISTRY",)),
        Option("tlsVerify", "tls_verify", boolean, "verify certificates in pulls, pushes and builds",
               ("HIVE_TLS_VERIFY",)),
        Option("baseImage", "base_image", image, "the Debian image with Node that builds start from",
               ("HIVE_BASE_IMAGE",)),
        Option("agentConfig.mode", "config_mode", values.access, "whether the agent may change your agent config",
               ("HIVE_AGENT_CONFIG_MODE",), ordered("read-only", "read-write")),
        *(Option(f"agentConfig.paths.{row.name}", "config_paths", config_path(row.name),
                 f"the host's folder in place of `~/{row.config_folder}`", row.config_variables)
          for row in (*BUILT_IN.values(), SHARED_CONFIG)),
        Option("agentConfig.include", "config_include", each(values.inner_path),
               "more entries of the agent's config folder to bring in"),
        Option("github.tokenMode", "gh_token_mode", choice(token_words, "a token mode"),
               "how the host's `gh` token gets in", ("HIVE_GH_TOKEN_MODE",), ordered(*TOKEN_MODES)),
        Option("beads.enabled", "beads", boolean, "put Beads in images, and run `bd init` before `--cmd`",
               ("HIVE_BEADS",), ordered(False, True)),
        Option("beads.version", "beads_version", version, "the version of `@beads/bd`", ("HIVE_BEADS_VERSION",)),
        Option("mounts", "mounts", each(lambda node: values.mount(node, user_home)), "host folders under `/mnt/`",
               project=needs_trust),
        Option("ports", "ports", each(values.port), "ports to publish on the host's loopback", project=needs_trust),
        Option("hostPorts", "host_ports", each(values.port_number), "loopback ports of the host to offer inside",
               project=needs_trust),
        Option("egress.mode", "egress_mode", choice({mode: mode for mode in EGRESS_MODES}, "an egress mode"),
               "what the sandbox can reach", ("HIVE_EGRESS",), ordered(*EGRESS_MODES)),
        Option("egress.allow", "egress_allow", each(allow_target), "hosts, domains, addresses and ranges to open",
               project=needs_trust),
        Option("workspace.hide", "hide", each(values.inner_path), "more paths or patterns to hide",
               project=lambda new, old: True),
        Option("workspace.reveal", "reveal", each(values.inner_path), "secret files to leave visible",
               project=needs_trust),
        Option("workspace.readOnly", "read_only", boolean, "mount the workspace read-only",
               project=ordered(True, False)),
        Option("workspace.snapshot", "snapshot", boolean, "take a snapshot before each run",
               project=ordered(True, False)),
        Option("history.maxDays", "history_days", values.whole_number, "how long a project's snapshots are kept"),
        Option("history.maxSize", "history_size", values.byte_size, "how much room a project's snapshots may take"),
        Option("limits.timeout", "timeout", values.number, "seconds until a run is stopped", project=lower),
        Option("limits.memory", "memory", values.byte_size, "the memory limit", project=lower),
        Option("limits.cpus", "cpus", values.number, "the CPU limit", project=lower),
        Option("limits.processes", "processes", values.whole_number, "the most processes and threads",
               project=lower),
        Option("tasks.concurrency", "task_concurrency", values.whole_number, "how many tasks run at once"),
        Option("packages.apt", "apt_packages", each(apt_package), "Debian packages to add", project=needs_trust),
        Option("packages.npm", "npm_packages", each(npm_package), "npm packages to add", project=needs_trust),
        Option("packages.python", "python_packages", each(python_package), "Python packages to add",
               project=needs_trust),
        Option("containerfile", "containerfile", values.inner_path, "build steps to add to the agent's image",
               project=needs_trust, project_only=True),
        Option("buildFiles", "build_files", each(values.inner_path), "project files that those steps may `COPY`",
               project=needs_trust, project_only=True),
        Option("agents", "agents", read_agents, "agents of your own"),
    )  # fmt: skip
    return {row.key: row for row in rows}
