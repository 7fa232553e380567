"""Each row of the sandbox table, seen from inside a real container."""

import json
import os
import subprocess
from pathlib import Path

import podman
import pytest

from tests.support.user import eventually

pytestmark = pytest.mark.usefixtures("both_engines")
TOKEN = "gho_madeUp5c1d9e77"


def inspect(service_url, name):
    with podman.PodmanClient(base_url=service_url) as client:
        return client.containers.get(name).attrs


def test_no_capabilities_no_escalation_and_seccomp(user):
    status = dict(
        line.split(":\t") for line in user.sh("grep -E '^(Cap|NoNew|Seccomp:)' /proc/self/status").stdout.splitlines()
    )
    assert {int(value, 16) for key, value in status.items() if key.startswith("Cap")} == {0}
    assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")


def test_the_agent_is_the_invoking_user(user):
    done = user.sh("id -un; id -u; pwd; mkdir folder; touch folder/file ~/file; stat -c %U folder/file ~/file")
    assert done.stdout.split() == ["agent", "1000", "/workspace", "agent", "agent"]
    made = (user.project / "folder/file").stat()
    assert (made.st_uid, made.st_gid) == (os.getuid(), os.getgid())
    assert not os.environ.get("CI") or os.getuid() != 1000


def test_only_the_home_and_tmp_are_writable_and_neither_lasts(user):
    script = """
        for folder in / /usr /etc /opt /hive/run; do touch $folder/x 2>/dev/null && echo "wrote $folder"; done
        awk '$2 == "/" { print substr($4, 1, 3) }' /proc/mounts
        for folder in ~ /tmp; do test -e $folder/ok && echo lasted; cp /bin/echo $folder/ok; $folder/ok ran; done
    """
    assert user.sh(script).stdout.split() == user.sh(script).stdout.split() == ["ro,", "ran", "ran"]


def test_nothing_else_of_the_host_is_visible(user):
    user.write("~/.ssh/id_ed25519", "HOST_SECRET")
    user.write("~/other/notes", "HOST_SECRET")
    script = f"env; grep -rs HOST_SECRET /home /hive /mnt /run /tmp /workspace {user.home}; ls /proc | grep -c '^[0-9]'"
    done = user.sh(script, env={"SOME_TOKEN": "HOST_SECRET"})
    assert "HOST_SECRET" not in done.stdout
    assert int(done.stdout.split()[-1]) < 8


def test_the_bridge_and_no_log(user, service_url):
    _, name = user.hold("grep -q '^eth0.00000000' /proc/net/route || exit")
    witness = inspect(service_url, name)
    assert list(witness["NetworkSettings"]["Networks"]) == ["hive-net"]
    assert witness["HostConfig"]["LogConfig"]["Type"] == "none"
    assert witness["HostConfig"]["ReadonlyRootfs"] and witness["HostConfig"]["AutoRemove"]
    assert user.call(["podman", "logs", name], status=None).stdout == ""


def test_egress_none_has_only_loopback(user):
    assert user.sh("tail -n +3 /proc/net/dev | cut -d: -f1", "--egress", "none").stdout.split() == ["lo"]


def test_config_is_live_but_the_hosts_copy_never_changes(user):
    files = [user.write(f"~/.claude/{name}", "host\n") for name in ("CLAUDE.md", "skills/a/SKILL.md")]
    done = user.sh("""
        for file in CLAUDE.md skills/a/SKILL.md; do
          cat ~/.hive-source/claude/$file
          (echo x >>~/.hive-source/claude/$file) 2>/dev/null && echo "wrote the source"
          echo inside >>~/.claude/$file && cat ~/.claude/$file
        done
        touch ~/.claude/skills/new && rm -r ~/.claude/skills/a
    """)
    assert done.stdout.split() == ["host", "host", "inside"] * 2
    assert [file.read_text() for file in files] == ["host\n"] * 2
    assert not (user.home / ".claude/skills/new").exists()


def test_no_github_token_by_default(user):
    assert TOKEN not in user.sh("env; cat ~/.gitconfig", env={"GH_TOKEN": TOKEN, "GITHUB_TOKEN": TOKEN}).stdout


@pytest.mark.parametrize("mode", ["podman-secret", "env-file"])
def test_secrets_arrive_and_show_nowhere_else(user, service_url, mode):
    user.write("~/bin/gh", f'#!/bin/sh\n[ "$*" = "auth token" ] && echo {TOKEN}\n', 0o755)
    env = {"PATH": f"{user.home}/bin:{user.env['PATH']}", "HIVE_GH_TOKEN_MODE": mode, "EXTRA": f"extra-{TOKEN}"}
    flags = ("--gh-token", "--env", "EXTRA")
    report = 'echo "$GH_TOKEN $GITHUB_PERSONAL_ACCESS_TOKEN $EXTRA" >seen; ls /hive >mounted 2>&1'
    process, name = user.hold(report, *flags, agent="copilot", env=env)

    assert (user.project / "seen").read_text().split() == [TOKEN, TOKEN, f"extra-{TOKEN}"]
    (user.project / "seen").unlink()  # Or the snapshot would rightly keep it.
    assert ("github-token" in (user.project / "mounted").read_text()) == (mode == "podman-secret")
    assert TOKEN not in json.dumps(inspect(service_url, name))
    assert TOKEN not in subprocess.check_output(["ps", "-eww", "-o", "args"], text=True, errors="replace")
    assert TOKEN not in user.hive("run", "copilot", *flags, "--dry-run", "--json", env=env).stdout
    assert name not in user.podman("secret", "ls")
    assert TOKEN not in process.communicate("")[1]
    eventually(lambda: not user.leftovers())
    assert not [
        path for path in Path(user.home, ".hive").rglob("*") if path.is_file() and TOKEN.encode() in path.read_bytes()
    ]


def test_the_process_count_is_bounded(user):
    user.write("~/.hive/config.yaml", "limits: {processes: 40}")
    user.write(
        "spawn.py",
        "import os, time\nfor n in range(200):\n"
        "  try: os.fork() or (time.sleep(9), os._exit(0))\n  except OSError: break\nprint(n)",
    )
    assert 20 < int(user.sh("ulimit -u 9999 2>/dev/null; python3 spawn.py").stdout) < 40


def test_a_limit_holds_or_stops_the_run(user):
    done = user.sh("cat /sys/fs/cgroup/memory.max", "--memory", "256m", status=None)
    if done.returncode:
        assert (done.returncode, done.stdout) == (125, "")
        assert "cannot enforce a memory limit" in done.stderr
    else:
        assert int(done.stdout) == 256 << 20
