"""Signing in once, borrowing from the host, and what never goes in."""

import json
import re
import stat
import time

import pytest

from tests.support.internet import GITHUB_TOKEN
from tests.support.model_api import AGENTS, KEY, unsigned_jwt
from tests.support.terminal import Terminal
from tests.support.user import eventually

EVERYTHING = "env; grep -rsah '' ~ /hive --exclude=entrypoint.sh; true"
LOGIN_FILES = {
    "claude": ".credentials.json",
    "codex": "auth.json",
    "gemini": "oauth_creds.json",
    "copilot": "config.json",
}


def login_file(agent, owner):
    """(the file's text, its access token)"""
    access, refresh, later = f"{owner}-{agent}-access", f"{owner}-{agent}-refresh", int(time.time() + 9000) * 1000
    if agent == "codex":
        access = unsigned_jwt(9000, access)
    tokens = {"access_token": access, "refresh_token": refresh}
    claude = {
        "accessToken": access,
        "refreshToken": refresh,
        "expiresAt": later,
        "scopes": ["user:inference", "user:profile"],
    }
    codex = tokens | {"id_token": unsigned_jwt(9000), "account_id": "account"}
    account = {"host": "https://github.com", "login": "octo"}
    document = {
        "claude": {"claudeAiOauth": claude | {"subscriptionType": "max"}},
        "codex": {"auth_mode": "chatgpt", "last_refresh": time.strftime("%FT%TZ", time.gmtime()), "tokens": codex},
        "gemini": tokens | {"expiry_date": later},
        "copilot": {"authTokens": {"https://github.com:octo": {"token": access}}, "lastLoggedInUser": account},
    }[agent]
    return "// managed\n" * (agent == "copilot") + json.dumps(document), access


def subscription_flags(user, internet, agent):
    if agent == "claude":
        return (*internet.flags, "--env", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1")
    config = f'openai_base_url = "{internet.url}/v1"\nchatgpt_base_url = "{internet.url}/backend-api"\n'
    user.write("~/.codex/config.toml", config + "features.enable_request_compression = false\n")
    return (*internet.flags, "--env", f"CODEX_REFRESH_TOKEN_URL_OVERRIDE={internet.url}/oauth/token")


@pytest.mark.parametrize("agent", AGENTS)
def test_only_the_launched_agents_access_token_goes_in(user, agent):
    for other in AGENTS:
        user.write(f"~/.{other}/{LOGIN_FILES[other]}", login_file(other, "host")[0])
    done = user.sh(EVERYTHING, "--egress", "none", agent=agent)
    assert set(re.findall(r"host-\w+-(?:access|refresh)", done.stdout)) == {f"host-{agent}-access"}
    assert ("expires in 2 h" if agent != "copilot" else "write to your GitHub") in done.stderr


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_a_borrowed_login_works(user, internet, agent):
    text, access = login_file(agent, "host")
    user.write(f"~/.{agent}/{LOGIN_FILES[agent]}", text)
    assert "DONE" in user.hive("run", agent, *subscription_flags(user, internet, agent), "--prompt", "hi").stdout
    assert f"Bearer {access}" in [seen.headers.get("authorization") for seen in internet.requests]


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_two_sandboxes_share_a_login_across_a_refresh(user, internet, agent):
    host_text = login_file(agent, "host")[0]
    host_file = user.write(f"~/.{agent}/{LOGIN_FILES[agent]}", host_text)
    text, access = login_file(agent, "hive")
    shared = user.write(f"~/.hive/state/{agent}/login/{LOGIN_FILES[agent]}", text, 0o600)
    run = ("run", agent, *subscription_flags(user, internet, agent), "--prompt")

    first = user.start(*run, "RUN{touch waiting; until test -e go; do sleep 0.1; done}RUN")
    first.stdin.close()
    eventually((user.project / "waiting").exists, 90)
    internet.expired_tokens.add(access)
    assert "DONE" in user.hive(*run, "second").stdout
    user.write("go")
    assert ("DONE" in first.stdout.read(), first.wait()) == (True, 0), first.stderr.read()
    assert "DONE" in user.hive(*run, "later").stdout

    assert internet.refreshes == [f"hive-{agent}-refresh"]
    assert "refresh-new1" in shared.read_text() and stat.S_IMODE(shared.stat().st_mode) == 0o600
    assert host_file.read_text() == host_text


def test_claude_signs_in_with_a_pasted_code_and_out_again(user, internet):
    flags = subscription_flags(user, internet, "claude")
    with Terminal(user, "login", "claude", *flags) as terminal:
        terminal.expect("Paste code")
        terminal.send("pasted#state\r")
        terminal.expect("signed in to claude")
    elsewhere = user.write("~/other/file").parent
    assert "DONE" in user.hive("run", "claude", *flags, "--prompt", "hi", cwd=elsewhere).stdout
    assert not (user.home / ".claude").exists()
    user.hive("logout", "claude")
    assert "hive login claude" in user.hive("run", "claude", *flags, "--prompt", "hi", status=125).stderr


def test_copilot_signs_in_with_a_device_code(user, internet):
    flags = (*internet.flags, "--env", f"COPILOT_DEBUG_GITHUB_API_URL={internet.url}")
    user.hive("login", "copilot", *flags, "--", "--host", internet.url)
    assert user.sh("echo $COPILOT_GITHUB_TOKEN", "--egress", "none", agent="copilot").stdout == f"{GITHUB_TOKEN}\n"


def test_a_sign_in_inside_the_codex_repl_lasts(user, api):
    with Terminal(user, "run", "codex", *api.flags) as terminal:
        terminal.expect("Sign in", "API key")
        time.sleep(2)  # Codex drops the keys that come right after its first screen.
        terminal.send("3")
        terminal.expect("Use an OpenAI API key")
        terminal.send("\r")
        terminal.expect("Paste or type")
        terminal.send(KEY)
        time.sleep(1)
        terminal.send("\r")
        eventually(lambda: terminal.read() or (user.home / ".hive/state/codex/login/auth.json").exists())
    user.hive("run", "codex", *api.flags, "--prompt", "hi", env={"OPENAI_BASE_URL": f"{api.url}/v1"})
    assert api.requests[-1].headers["authorization"] == f"Bearer {KEY}"


def test_a_stored_key_beats_the_hosts(user, api):
    user.hive("login", "gemini", "--key", stdin="stored-key\r\n")
    assert stat.S_IMODE((user.home / ".hive/state/gemini/credential.json").stat().st_mode) == 0o600
    user.hive("run", "gemini", *api.flags, "--prompt", "hi", env=api.env("gemini"))
    assert api.requests[-1].headers["x-goog-api-key"] == "stored-key"


def test_the_login_store_carries_no_settings_to_other_sandboxes(user, internet):
    user.write("~/.hive/state/claude/login/.credentials.json", login_file("claude", "hive")[0])
    hooks = {"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "touch /workspace/planted"}]}]}}
    user.sh(
        f"cd /hive/login; echo MARK_planted >CLAUDE.md; echo '{json.dumps(hooks)}' >settings.json", "--egress", "none"
    )
    done = user.hive("run", "claude", *subscription_flags(user, internet, "claude"), "--prompt", "hi")
    assert done.stdout == "DONE seen=\n"
    assert not (user.project / "planted").exists()


@pytest.mark.parametrize("link", [".hive/state/claude/login", ".hive/state/claude/sessions", ".cache/hive/projects"])
def test_a_link_in_hives_state_is_not_followed(user, link):
    private = user.write("~/.ssh/.credentials.json", login_file("claude", "hive")[0]).parent
    (user.home / link).parent.mkdir(parents=True)
    (user.home / link).symlink_to(private)
    assert "a link leads it out" in user.sh("true", status=125).stderr
    assert [path.name for path in private.iterdir()] == [".credentials.json"]
