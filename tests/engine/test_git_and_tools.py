"""Git, GitHub, certificates, packages and an agent of the user's own."""

import json
import re
from pathlib import Path

import pytest

from tests.support.engine import ONLINE, need
from tests.support.internet import GITHUB_TOKEN
from tests.support.model_api import AGENTS

DOCS = Path(__file__).parents[2] / "docs"


def test_a_conditional_identity_with_signing_on(user):
    user.make_repository()
    user.write("~/work.inc", '[user]\nname = "Zoë \\"Z\\" O\'Neil"\nemail = zoe@work.invalid\n')
    user.write("~/.config/git/ignore", "*.swp\n")
    user.git("config", "--global", f"includeIf.gitdir:{user.project}/.path", str(user.home / "work.inc"))
    user.git("config", "commit.gpgsign", "true")
    user.sh("touch a a.swp; git add -A; git commit -qm Inside", "--egress", "none")
    assert user.git("show", "--name-only", "--format=%an %ae") == 'Zoë "Z" O\'Neil zoe@work.invalid\n\na'


@pytest.mark.parametrize("agent", AGENTS)
def test_each_agent_pushes_and_uses_gh_behind_an_inspecting_proxy(user, internet, agent):
    user.make_repository()
    user.git("remote", "add", "origin", "git@github.com:octo/project.git")
    remote = internet.repositories / "octo/project.git"
    user.git("init", "-q", "--bare", remote)
    # The agent itself also goes through the proxy, to its vendor's real address or a made-up one.
    env = {name: value for name, value in internet.env(agent).items() if not name.endswith("BASE_URL")}
    env |= {"GH_TOKEN": GITHUB_TOKEN, "COPILOT_PROVIDER_BASE_URL": "https://models.example/v1"}
    task = "RUN{git push origin HEAD >log 2>&1; gh api user --jq .login >who 2>>log}RUN"
    user.hive("run", agent, *internet.flags, "--gh-token", "--timeout", "120", "--prompt", task, env=env)
    assert (user.project / "who").read_text() == "octo\n", (user.project / "log").read_text()
    assert user.git("rev-parse", "main", cwd=remote) == user.git("rev-parse", "HEAD")


def test_curl_pip_and_npm_trust_the_extra_ca(user, internet):
    script = """
        curl -sS https://models.example/curl
        pip download -q --retries 0 --index-url https://models.example/pip x
        npm view --registry https://models.example/npm x
    """
    user.sh(script, *internet.flags, status=1)
    assert {seen.path.split("/")[1] for seen in internet.requests} == {"curl", "pip", "npm"}


def test_installs_go_to_the_home_and_the_second_comes_from_the_cache(user):
    script = """
        set -e; pip install -q six; npm install -gs semver; uv tool install -q pycowsay
        python3 -c 'import six; print(six.__file__)'; bash -lc 'command -v semver'; command -v pycowsay
    """
    flags = ("--egress", "open")
    assert all(path.startswith("/home/agent/.local/") for path in user.sh(script, *flags, env=ONLINE).stdout.split())
    offline = "npm install -gs --offline semver && uv tool install -q --offline pycowsay"
    user.sh(offline, "--egress", "none", env=ONLINE)
    user.sh(offline, "--egress", "none", env=ONLINE, cwd=user.write("~/other/file").parent, status=1)


def test_index_settings_arrive_without_credentials(user):
    user.write("~/.config/pip/pip.conf", "[global]\nindex-url = https://me:PRIVATE@pip.example/simple\n")
    user.write(
        "~/.npmrc",
        "registry=https://npm.example/\n@team:registry=https://team.example/\n//team.example/:_authToken=PRIVATE\n",
    )
    script = "pip config list; npm config get registry; npm config get @team:registry; env; cat ~/.npmrc"
    seen = user.sh(script, "--egress", "none").stdout
    assert "index-url='https://pip.example/simple'" in seen and "https://npm.example/\nhttps://team.example/\n" in seen
    assert "PRIVATE" not in seen


def test_a_real_toolchain_layer(user):
    user.write(".hive.yaml", "packages:\n  apt: [tree]\n  npm: [semver]\n  python: ['six>=1.16', tox]\n")
    user.hive("trust", "--yes")
    script = "tree --version >/dev/null && semver 1.2.3 && python3 -c 'import six, tox'"
    assert user.sh(script, "--egress", "none", agent="gemini", env=ONLINE).stdout == "1.2.3\n"


def test_bd_init_runs_once_before_a_command(user):
    user.make_repository()
    prefix = Path(need("bd")).resolve().parents[1]
    flags = ("--egress", "none", "--mount", f"{prefix}:/mnt/beads", "--env", "PATH=/usr/bin:/bin:/mnt/beads/bin")
    first = user.sh("test -d .beads && echo ready", *flags, env={"HIVE_BEADS": "1"}, status=None)
    if first.returncode:
        # Some builds of bd keep their data in a separate program.
        assert "dolt is not installed" in first.stderr and "hive: bd init failed" in first.stderr
        assert (first.returncode, first.stdout, (user.project / ".beads").exists()) == (125, "", False)
        user.write(".beads/config.yaml")
    else:
        assert first.stdout == "ready\n"
    assert user.sh("bd --version", *flags, env={"HIVE_BEADS": "1"}).stdout.startswith("bd version")


def test_opencode_as_the_manual_defines_it(user, api):
    user.write(
        "~/.hive/config.yaml", re.search(r"```yaml\n(agents:.*?)```", (DOCS / "agents.md").read_text(), re.DOTALL)[1]
    )
    options = {"baseURL": f"{api.url}/v1", "apiKey": "{env:OPENAI_API_KEY}"}
    provider = {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"scripted": {}}}
    user.write("~/.config/opencode/opencode.json", json.dumps({"provider": {"local": provider}}))
    user.write("~/.config/opencode/AGENTS.md", "MARK_mine")
    user.hive("login", "opencode", "--key", "OPENAI_API_KEY", stdin="stored-key")
    run = ("run", "opencode", *api.flags, "--model", "local/scripted", "--prompt")

    assert "MARK_first,MARK_mine" in user.hive(*run, "--MARK_first RUN{touch made}RUN", env=ONLINE).stdout
    assert (user.project / "made").exists()
    assert api.requests[-1].headers["authorization"] == "Bearer stored-key"
    assert "MARK_first" in user.hive(*run, "again", "--continue").stdout
