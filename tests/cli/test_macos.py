"""hive as it behaves on macOS, with a script in the place of the Podman machine."""

import json
import sys

import pytest

AS_MACOS = "import ifaddr, subprocess, sys; sys.platform = 'darwin'; from hive_sandbox.cli.main import main; main()"
PODMAN = """#!/bin/sh
echo "$1 $2 $3" >>~/calls
case $1 in
  machine) [ "$2" = start ] || cat ~/machines ;;
  run) echo "Error: statfs $HOME/project: no such file or directory" >&2; exit 125 ;;
esac
"""


def run_on_macos(user, machines):
    user.write("~/bin/podman", PODMAN, 0o755)
    user.write("~/machines", json.dumps(machines))
    env = {"PATH": f"{user.home}/bin:{user.env['PATH']}"}
    return user.call([sys.executable, "-c", AS_MACOS, "run", "claude", "--cmd", "true"], env=env, status=125).stderr


def test_no_machine(user):
    assert "podman machine init" in run_on_macos(user, [])


@pytest.mark.parametrize("running", [False, True])
def test_a_stopped_machine_is_started_and_an_unshared_folder_is_explained(user, running):
    said = run_on_macos(
        user, [{"Name": "spare", "Running": False}, {"Name": "main*", "Default": True, "Running": running}]
    )
    assert ("machine start main" in (user.home / "calls").read_text()) == (not running)
    assert f"{user.project} is outside the folders that the Podman machine shares" in said
