"""The Containerfile text and arguments of each kind of image."""

import hashlib
import json
import re
from typing import NamedTuple

from hive_sandbox.agents.model import Agent
from hive_sandbox.engine.assets import asset
from hive_sandbox.settings.model import Settings
from hive_sandbox.settings.node import decode

BEADS_PACKAGE = "@beads/bd"


class Recipe(NamedTuple):
    containerfile: str
    arguments: dict[str, str]
    check: tuple[str, ...]
    """The command that a new image must answer."""

    @property
    def digest(self) -> str:
        return hashlib.sha256(ascii(self[:2]).encode()).hexdigest()[:16]


def base_recipe() -> Recipe:
    check = ("bash", "-c", "node --version && git --version && python3 --version")
    return Recipe(asset("base.Containerfile").read_text(), {}, check)


def agent_recipe(agent: Agent, version: str, settings: Settings) -> Recipe:
    versions = {package_name(agent.package): version} | (
        {BEADS_PACKAGE: settings.beads_version} if settings.beads else {}
    )
    return Recipe(
        f"{asset('agent.Containerfile').read_text()}{agent.image_steps}\nUSER agent\n",
        {"PACKAGES": " ".join(map("@".join, versions.items())), "PACKAGE_NAMES": ",".join(versions)},
        (agent.interactive[0], "--version"),
    )


def toolchain_recipe(settings: Settings) -> Recipe:
    """Package names go in as JSON arguments, so no shell reads them as code."""
    installs = (
        (
            settings.apt_packages,
            'apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends "$@"'
            " && rm -rf /var/lib/apt/lists/*",
        ),
        (settings.npm_packages, 'npm install --global --no-fund --no-audit --cache /tmp/npm "$@" && rm -rf /tmp/npm'),
        # pip cannot uninstall a package of Debian's to make room for a newer one, but it can shadow it.
        (
            settings.python_packages,
            'python3 -m pip install --no-cache-dir --break-system-packages --ignore-installed "$@"',
        ),
    )
    text = "ARG BASE_IMAGE\nFROM ${BASE_IMAGE} AS hive\nUSER root\n"
    text += "".join(f"RUN {json.dumps(['sh', '-c', script, 'sh', *wanted])}\n" for wanted, script in installs if wanted)
    if settings.containerfile:
        own = decode(settings.build_inputs[settings.containerfile], settings.containerfile)
        # The project's last stage goes on top of the agent's image, whatever its FROM line names.
        *earlier, last = re.split(r"(?im)^(?=[ \t]*FROM\s)", own)
        steps = re.sub(r"(?i)\A[ \t]*FROM\s.*", "", last)
        text = "ARG BASE_IMAGE\n" + "".join(earlier) + text.removeprefix("ARG BASE_IMAGE\n") + steps
    return Recipe(text, {}, ("bash", "-c", ":"))


def package_name(package: str) -> str:
    return package[0] + package[1:].partition("@")[0]
