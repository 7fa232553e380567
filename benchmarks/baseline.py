"""The launch sequence of MartyFox/hive, whose interface hive follows: two probes, then a run that copies the config."""

SCRIPT = """#!/bin/sh
podman network inspect hive-baseline >/dev/null && podman image exists "$1" || exit 1
exec podman run --rm --cap-drop=ALL --security-opt no-new-privileges --network hive-baseline \\
  -v "$PWD:/workspace" -v "$HOME/.claude:/home/agent/.hive-source/claude:ro" -w /workspace --entrypoint bash "$1" \\
  -c "mkdir -p /tmp/home/.claude && cp -R /home/agent/.hive-source/claude/. /tmp/home/.claude/ && HOME=/tmp/home $2"
"""


def install_baseline(user):
    """Returns a program that takes an image and a shell command."""
    user.call(["podman", "network", "create", "hive-baseline"], status=None)
    (user.home / ".claude").mkdir(exist_ok=True)
    return str(user.write("~/baseline", SCRIPT, 0o755))
