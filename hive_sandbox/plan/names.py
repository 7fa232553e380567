"""How hive names and labels what it creates in Podman."""

import hashlib
import os
import re
from pathlib import Path
from urllib.parse import quote, unquote_to_bytes

from hive_sandbox.settings.model import Settings

RUN_LABEL = "hive.run"
FOLDER_LABEL = "hive.folder"
AGENT_LABEL = "hive.agent"
PROJECT_LABEL = "hive.project"
EGRESS_LABEL = "hive.egress"
TASK_LABEL = "hive.task"

GITHUB_TOKEN = "HIVE_GITHUB_TOKEN"
"""The entrypoint turns this secret into `GH_TOKEN` and git settings."""


def container(run_id: str) -> str:
    return f"hive-{run_id}"


def secret(run_id: str) -> str:
    return f"hive-{run_id}-github"


def secret_run(name: str) -> str:
    """The run that a Podman secret belongs to, or "" if it is not hive's."""
    found = re.fullmatch(r"hive-([0-9a-f]{12})-github", name)
    return found[1] if found else ""


def image(target: str, tag: str = "latest") -> str:
    return f"localhost/hive-{target}:{tag}"


def toolchain_image(agent: str, settings: Settings) -> str:
    """The image with the project's packages, named by what goes into it, or "" if there are none."""
    content = (settings.apt_packages, settings.npm_packages, settings.python_packages, settings.containerfile)
    if not any(content):
        return ""
    digest = hashlib.sha256(ascii((content, sorted(settings.build_inputs.items()))).encode())
    return image(agent, f"toolchain-{digest.hexdigest()[:20]}")


def label_text(path: Path) -> str:
    return quote(os.fsencode(path))


def label_path(text: str) -> Path:
    return Path(os.fsdecode(unquote_to_bytes(text)))
