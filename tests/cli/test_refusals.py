"""What hive refuses before anything has an effect."""

import json
import sys
import time

import pytest


@pytest.mark.parametrize(
    "place", ["home", ".", "link", "/", "home/.ssh", "home/.hive", "home/.config", "home/.aws/inner"]
)
def test_a_dangerous_workspace(user, place):
    (user.root / "link").symlink_to(user.home)
    (user.root / place).mkdir(parents=True, exist_ok=True)
    done = user.sh("true", cwd=user.root / place, status=125)
    assert (done.stdout, "refusing this folder" in done.stderr) == ("", True)


@pytest.mark.parametrize("source", ["~/link", "~/.ssh/keys", "~/dotfiles", "~", "~/.claude", "/proc", "RUNTIME"])
def test_a_dangerous_mount(user, source):
    user.write("~/.ssh/keys/id")
    user.write("~/.claude/.credentials.json")
    (user.home / "link").symlink_to(".ssh/keys")
    (user.home / ".aws").symlink_to(user.write("~/dotfiles/aws/credentials").parent)
    source = source.replace("RUNTIME", user.env["XDG_RUNTIME_DIR"])
    assert "refusing the mount" in user.sh("true", "--mount", f"{source}:/mnt/x", status=125).stderr


def test_only_the_users_own_config_can_lift_the_policy(user):
    user.write("~/.kube/config")
    mounts = "mounts: [{name: kube, host: ~/.kube, allowDangerousHostPath: true}]"
    user.write(".hive.yaml", mounts)
    assert "a project cannot set" in user.hive("trust", "--yes", status=125).stderr
    user.write(".hive.yaml", "mounts: [{name: kube, host: ~/.kube}]")
    user.hive("trust", "--yes")
    assert "refusing the mount" in user.sh("true", status=125).stderr
    user.write(".hive.yaml", "agentConfig: {paths: {claude: ~/.kube}}")
    assert "a project cannot set" in user.sh("true", status=125).stderr
    user.write(".hive.yaml")
    user.write("~/.hive/config.yaml", mounts)
    assert "/mnt/kube  read-only" in user.sh("true", "--dry-run").stdout


@pytest.mark.parametrize("folder", ["~", "~/.ssh"])
def test_a_dangerous_config_folder(user, folder):
    assert "refusing the config folder" in user.sh("true", env={"AGENTS_HOME": folder}, status=125).stderr


@pytest.mark.parametrize(
    ("args", "said"),
    [
        (["rnu"], "Did you mean run?"),
        (["run"], "hive run --help"),
        (["run", "cluade"], "Did you mean claude?"),
        (["run", "claude", "--cmd", "x", "--prompt", "y"], "do not apply"),
        (["run", "claude", "--prompt", " "], "the prompt is empty"),
        (["run", "claude", "--egress", "non"], "Did you mean none?"),
        (["run", "claude", "--timeout", "0"], "--timeout: `0` is not a positive number"),
        (["run", "claude", "--memory", "4"], "such as 512m"),
        (["run", "claude", "-p", "70000"], "is not a port"),
        (["run", "claude", "--env", "UNSET"], "no such variable"),
        (["run", "claude", "--env", "A B=1"], "not a variable name"),
        (["run", "claude", "--mount", "/x:/etc"], "under /mnt/"),
        (["run", "\x1b[2Jx"], "unknown agent \\x1b[2Jx"),
        (["login", "claude", "--key", "sk-pasted"], "the key itself comes on stdin"),
        (["login", "claude", "--key"], "not a key"),
    ],
)
def test_wrong_usage(user, args, said):
    done = user.hive(*args, status=2)
    assert (done.stdout, said in done.stderr) == ("", True), done.stderr


@pytest.mark.parametrize("agent", ["claude", "codex", "gemini", "copilot"])
def test_a_prompt_with_no_login(user, agent):
    assert f"Run `hive login {agent}`" in user.hive("run", agent, "--prompt", "hi", status=125).stderr
    assert not user.folders.runs.exists()


def test_an_expired_host_login(user):
    login = {"claudeAiOauth": {"accessToken": "old", "expiresAt": (time.time() - 5) * 1000}}
    user.write("~/.claude/.credentials.json", json.dumps(login))
    assert "has expired" in user.hive("run", "claude", "--prompt", "hi", status=125).stderr


@pytest.mark.parametrize("args", [("run", "claude", "--allow-root"), ("list",), ("ps",), ("build",), ("doctor",)])
def test_no_podman(user, args):
    done = user.hive(*args, env={"PATH": str(user.home)}, status=1 if args == ("doctor",) else 125)
    assert "podman is not installed" in (done.stdout + done.stderr).lower()


def test_a_rootful_engine(user):
    as_root = "import os; os.geteuid = lambda: 0; from hive_sandbox.cli.main import main; main()"
    assert "--allow-root" in user.call([sys.executable, "-c", as_root, "run", "claude"], status=125).stderr
