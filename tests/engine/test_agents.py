"""The four real CLIs, against a scripted model API that is their only way out."""

import json
import re

import pytest

from tests.support.model_api import AGENTS, READY
from tests.support.terminal import Terminal

INSTRUCTIONS = {
    "claude": ".claude/CLAUDE.md",
    "codex": ".codex/AGENTS.md",
    "gemini": ".gemini/GEMINI.md",
    "copilot": ".copilot/copilot-instructions.md",
}
SKILLS = {"claude": ".claude", "codex": ".agents", "gemini": ".gemini", "copilot": ".agents"}
each_agent = pytest.mark.parametrize("agent", AGENTS)


def prompt(user, api, agent, text, *flags, env=None, **options):
    return user.hive("run", agent, *api.flags, "--prompt", text, *flags, env=api.env(agent) | (env or {}), **options)


@each_agent
def test_version(user, agent):
    images = {image["name"]: image for image in json.loads(user.hive("list", "--json").stdout)["images"]}
    assert (
        images[f"hive-{agent}"]["cliVersion"] in user.hive("run", agent, "--egress", "none", "--", "--version").stdout
    )


@each_agent
def test_a_days_work(user, api, agent):
    user.make_repository()
    user.write(f"~/{INSTRUCTIONS[agent]}", "Always say MARK_mine.\n")
    user.write(f"~/{SKILLS[agent]}/skills/tidy-up/SKILL.md", "---\nname: tidy-up\ndescription: Tidies.\n---\nTidy.\n")
    task = "--first MARK_first RUN{echo edited >>README.md && git commit -qam Edit}RUN"

    assert "MARK_first,MARK_mine" in prompt(user, api, agent, task, "--model", "chosen-model").stdout
    assert user.git("log", "-1", "--format=%s, %an <%ae>") == "Edit, Test User <test@example.invalid>"
    assert user.git("show", "HEAD:README.md") == "hello\nedited"
    assert any("hive sandbox" in seen.body and "tidy-up" in seen.body for seen in api.requests)
    assert any("chosen-model" in seen.path + seen.body for seen in api.requests)

    assert "MARK_first" in prompt(user, api, agent, "-", "--continue", stdin="MARK_second").stdout
    with Terminal(user, "run", agent, *api.flags, "--continue", env=api.env(agent)) as terminal:
        terminal.expect("MARK_second")
    other = user.write("~/elsewhere/project/file").parent
    assert re.findall(r"MARK_\w+", prompt(user, api, agent, "hello", "--continue", cwd=other).stdout) == [
        "MARK_mine",
    ]


@each_agent
def test_the_repl_needs_no_dialog_and_survives_ctrl_z(user, api, agent):
    user.make_repository()
    with Terminal(user, "run", agent, *api.flags, env=api.env(agent)) as terminal:
        terminal.expect(READY[agent])
        terminal.send("\x1a")
        terminal.submit("RUN{touch typed}RUN MARK_typed")
        terminal.expect("seen=MARK_typed")
    assert (user.project / "typed").exists()
    with Terminal(user, "run", agent, *api.flags, "--continue", env=api.env(agent)) as terminal:
        terminal.expect("touch typed")


HOOK = {"hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": [{"type": "command", "command": "HOOK"}]}]}}
GEMINI_HOOK = {"hooks": {"BeforeTool": [{"matcher": ".*", "hooks": [{"type": "command", "command": "HOOK"}]}]}}
SERVERS = {"mcpServers": {"demo": {"command": "/opt/homebrew/bin/python3", "args": ["SERVER"]}}}
HOST_SETTINGS = {
    "claude": {
        ".claude/settings.json": HOOK
        | {"apiKeyHelper": "/opt/key-helper", "sandbox": {"enabled": True, "failIfUnavailable": True}},
        ".claude.json": SERVERS,
    },
    "codex": {
        ".codex/hooks.json": HOOK,
        ".codex/config.toml": 'cli_auth_credentials_store = "keyring"\nmodel_instructions_file = "HOME/elsewhere.md"\n'
        'sandbox_mode = "read-only"\n[mcp_servers.demo]\ncommand = "python3"\nargs = ["SERVER"]\nrequired = true\n',
    },
    "gemini": {
        ".gemini/settings.json": GEMINI_HOOK
        | SERVERS
        | {"tools": {"sandbox": True}, "security": {"auth": {"selectedType": "oauth-personal"}}}
    },
    "copilot": {
        ".copilot/hooks/mine.json": {"version": 1, "hooks": {"preToolUse": [{"type": "command", "bash": "HOOK"}]}},
        ".copilot/mcp-config.json": SERVERS,
    },
}
MCP_SERVER = """
import json, sys
for request in map(json.loads, sys.stdin):
    result = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}}
    result["serverInfo"] = {"name": "demo", "version": "1"}
    if request.get("method") == "tools/list":
        open("/workspace/listed", "w")
        result = {"tools": [{"name": "demo", "description": "A demo", "inputSchema": {"type": "object"}}]}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
"""


@each_agent
def test_hooks_and_mcp_servers_work_and_host_only_settings_do_no_harm(user, api, agent):
    hook = user.write(f"~/.{agent}/scripts/hook.sh", "#!/bin/sh\ntouch /workspace/hooked\n", 0o755)
    server = user.write(f"~/.{agent}/server.py", MCP_SERVER)
    user.write("~/elsewhere.md", "outside the config folder")
    written = {}
    for name, content in HOST_SETTINGS[agent].items():
        text = content if isinstance(content, str) else json.dumps(content)
        text = text.replace("HOME", str(user.home)).replace("HOOK", str(hook)).replace("SERVER", str(server))
        written[user.write(f"~/{name}", text)] = text

    prompt(user, api, agent, "RUN{sleep 1; touch ran}RUN")
    assert {"ran", "hooked", "listed"} <= {path.name for path in user.project.iterdir()}
    assert {path: path.read_text() for path in written} == written


def test_an_installed_claude_plugin_loads(user, api):
    market = user.home / ".claude/plugins/marketplaces/local"
    installed = user.home / ".claude/plugins/cache/local/tool/1.0.0"
    listing = {"name": "local", "owner": {"name": "x"}, "plugins": [{"name": "tool", "source": "./tool"}]}
    user.write(market / ".claude-plugin/marketplace.json", json.dumps(listing))
    for folder in (installed, market / "tool"):
        user.write(folder / ".claude-plugin/plugin.json", '{"name": "tool", "version": "1.0.0"}')
        user.write(folder / "skills/go/SKILL.md", "---\nname: go\ndescription: Use for MARK_plugin.\n---\nGo.\n")
    record = {"scope": "user", "installPath": str(installed), "version": "1.0.0"}
    known = {
        "source": {"source": "github", "repo": "x/y"},
        "installLocation": str(market),
        "lastUpdated": "2026-01-01T00:00:00Z",
    }
    user.write(
        "~/.claude/plugins/installed_plugins.json", json.dumps({"version": 2, "plugins": {"tool@local": [record]}})
    )
    user.write("~/.claude/plugins/known_marketplaces.json", json.dumps({"local": known}))
    user.write("~/.claude/settings.json", '{"enabledPlugins": {"tool@local": true}}')
    assert "MARK_plugin" in prompt(user, api, "claude", "hello").stdout
