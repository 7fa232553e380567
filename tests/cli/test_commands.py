import json
import re
from pathlib import Path

import pytest

from hive_sandbox import __version__
from hive_sandbox.cli.main import VERBS


def plan(user, *flags, **options):
    return json.loads(user.hive("run", "claude", "--dry-run", "--json", *flags, **options).stdout)


def test_version(user):
    assert user.hive("version").stdout == user.hive("--version").stdout == f"hive {__version__}\n"


@pytest.mark.parametrize("verb", VERBS)
def test_help(user, verb):
    assert user.hive(verb, "--help").stdout.startswith(f"usage: hive {verb}")


@pytest.mark.parametrize(
    ("line", "words"),
    [("hive ru", ["run"]), ("hive run co", ["copilot", "codex"]), ("hive run claude --egr", ["--egress"])],
)
def test_completion_in_bash(user, line, words):
    script = f"""
        eval "$(hive completion bash)"; COMP_LINE='{line}'; COMP_POINT={len(line)}; COMP_TYPE=9
        $(complete -p hive | grep -o '_python[a-z_]*') hive; echo ${{COMPREPLY[*]}}
    """
    assert user.call(["bash", "-c", script]).stdout.split() == words


def test_a_dry_run_has_no_effect_and_no_secret(user):
    env = {"ANTHROPIC_API_KEY": "PRIVATE", "GH_TOKEN": "PRIVATE", "ANTHROPIC_BASE_URL": "https://u:PRIVATE@api.example"}
    flags = ("run", "claude", "--dry-run", "--gh-token", "--env", "A=PRIVATE", "--prompt", "--help")
    shown = user.hive(*flags, env=env).stdout + user.hive(*flags, "--json", env=env).stdout
    assert "PRIVATE" not in shown and "--cap-drop=ALL" in shown and "ANTHROPIC_API_KEY" in shown
    assert list(user.home.rglob("*")) == [user.project] and not user.folders.runtime.exists()


def test_config_show_names_each_source(user):
    user.write("~/.hive/config", "HIVE_REGISTRY=ghcr.io/team\n")
    shown = user.hive("config", "show", env={"HIVE_NETWORK": "mine"}).stdout
    assert re.search(r"registry +ghcr.io/team +\S+/config:1\n", shown)
    assert re.search(r"network +mine +HIVE_NETWORK\n", shown) and re.search(r"tlsVerify +true +default\n", shown)
    assert f"{user.home}/moved/config.yaml" in user.hive("config", "path", env={"HIVE_HOME": "~/moved"}).stdout


def test_a_project_tightens_at_once_and_widens_after_trust(user):
    user.write("~/.hive/config.yaml", "limits: {timeout: 100}\negress: {mode: none}")
    user.write(".hive.yaml", "limits: {timeout: 10}\negress: {mode: open}")
    assert (plan(user)["timeout"], plan(user)["egress"]) == (10, "none")
    assert "hive trust" in plan(user)["notices"][0]

    assert "egress.mode" in user.hive("trust", stdin="y\n", status=1).stdout
    user.hive("trust", "--yes")
    assert plan(user)["egress"] == "open"
    assert plan(user, env={"HIVE_EGRESS": "none"})["egress"] == "none"
    copy = user.write("~/copy/.hive.yaml", (user.project / ".hive.yaml").read_text()).parent
    assert plan(user, cwd=copy)["egress"] == "none"

    user.write(".hive.yaml", "limits: {timeout: 999}\negress: {mode: open}")
    assert (plan(user)["timeout"], plan(user)["egress"]) == (100, "none")
    assert "-limits: {timeout: 10}\n+limits: {timeout: 999}" in user.hive("trust", "--yes").stdout
    user.hive("trust", "--revoke")
    assert plan(user)["egress"] == "none"


def test_a_project_file_cannot_read_through_a_link(user):
    (user.project / "linked").symlink_to(user.write("~/.ssh/id", "PRIVATE").parent)
    user.write(".hive.yaml", "containerfile: linked/id")
    done = user.hive("trust", "--yes", status=125)
    assert "not a link" in done.stderr and "PRIVATE" not in done.stdout


@pytest.mark.parametrize(("files", "apt", "npm"), [((), [], []), (("go.mod", "pnpm-lock.yaml"), ["golang"], ["pnpm"])])
def test_init_writes_a_starter_that_loads(user, files, apt, npm):
    for name in files:
        user.write(name)
    user.hive("init")
    user.hive("trust", "--yes")
    settings = json.loads(user.hive("config", "show", "--json").stdout)["settings"]
    assert (settings["packages.apt"]["value"], settings["packages.npm"]["value"]) == (apt, npm)
    assert "already exists" in user.hive("init", status=1).stderr


def test_a_key_in_the_agents_own_files_is_found(user):
    user.write("~/.gemini/.env", 'export GEMINI_API_KEY="k"\nOTHER=x\n')
    assert json.loads(user.hive("run", "gemini", "--dry-run", "--json").stdout)["secrets"] == ["GEMINI_API_KEY"]
    user.write("~/.claude/settings.json", '\ufeff{"env": {"ANTHROPIC_AUTH_TOKEN": "k"}}')
    assert plan(user)["secrets"] == ["ANTHROPIC_AUTH_TOKEN"]


def test_records_of_format_1_open_and_newer_ones_are_refused(user):
    record = '{"version": 1, "variables": {"ANTHROPIC_API_KEY": "k"}, "files": {}}'
    user.write("~/.hive/state/claude/credential.json", record)
    user.write(".hive.yaml", "egress: {mode: open}")
    digest = "15a2093de22f1e8b760964e1691147d6863c2665d085b6e56d6cf947819cd6c4"
    trusted = {"version": 1, "hashes": {".hive.yaml": digest}, "texts": {".hive.yaml": "egress: {mode: open}"}}
    user.write(Path(user.folders.project_state(user.project), "trust.json"), json.dumps(trusted))
    assert (plan(user)["secrets"], plan(user)["egress"]) == (["ANTHROPIC_API_KEY"], "open")
    user.write("~/.hive/state/claude/credential.json", record.replace("1", "2"))
    assert "newer hive" in user.hive("run", "claude", status=125).stderr
