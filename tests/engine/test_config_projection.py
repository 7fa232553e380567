"""What of the user's agent config arrives, and what stays out."""

import json
import tomllib

import pytest

OFFLINE = ("--egress", "none")


@pytest.mark.parametrize("flags", [(), ("--writable-config",)])
def test_transcripts_and_databases_stay_out(user, flags):
    for name in ("projects/p/1.jsonl", "history.jsonl", "sessions/1.json", "unknown/file"):
        user.write(f"~/.claude/{name}", "PRIVATE=1")
    for name in ("history.jsonl", "sessions/1.json", "state_5.sqlite", "state_5.sqlite-wal", ".env"):
        user.write(f"~/.codex/{name}", "PRIVATE=1")
    user.write("~/.claude.json", json.dumps({"projects": {"/other": {"history": "PRIVATE"}}, "userID": "PRIVATE"}))
    user.write("~/.hive/config.yaml", "agentConfig: {include: [projects, '*.jsonl', '*.sqlite*']}")
    for agent in ("claude", "codex"):
        assert "PRIVATE" not in user.sh("env; grep -rsah '' ~ /hive; true", *OFFLINE, *flags, agent=agent).stdout


def test_a_save_by_rename_works_and_stays_inside(user):
    settings = user.write("~/.claude/settings.json", '{"model": "opus"}')
    done = user.sh("cd ~/.claude; cat settings.json; echo {} >new; mv new settings.json; cat settings.json", *OFFLINE)
    assert done.stdout == '{"model": "opus"}{}\n'
    assert settings.read_text() == '{"model": "opus"}'


def test_a_writable_config_changes_the_hosts(user, both_engines):
    user.write("~/.claude/settings.json", '{"model": "x"}')
    user.write("~/.claude/skills/old/SKILL.md", "old")
    user.write("~/.claude/CLAUDE.md", "first")
    script = """
        cd ~/.claude; sed -i s/x/y/ settings.json; echo new >skills/new; echo note >note.txt; echo agent >CLAUDE.md
        mkdir commands; echo go >commands/go.md; echo forged >.credentials.json; ln -s /etc/passwd link.md
    """
    process, _ = user.hold(script, *OFFLINE, "--writable-config")
    user.write("~/.claude/CLAUDE.md", "host")
    assert "also changed on the host" in process.communicate("")[1]
    root = user.home / ".claude"
    assert {str(path.relative_to(root)): path.read_text().strip() for path in root.rglob("*") if path.is_file()} == {
        "settings.json": '{"model": "y"}',
        "skills/old/SKILL.md": "old",
        "skills/new": "new",
        "note.txt": "note",
        "commands/go.md": "go",
        "CLAUDE.md": "host",
        "CLAUDE.md.from-sandbox": "agent",
    }


def test_only_the_agents_own_edits_go_back(user):
    config = user.write("~/.codex/config.toml", '# mine\ncli_auth_credentials_store = "keyring"\n')
    env = {"OPENAI_BASE_URL": "https://models.example/v1"}
    user.hive("run", "codex", *OFFLINE, "--writable-config", "--ask", "--", "mcp", "add", "demo", "true", env=env)
    saved = {"cli_auth_credentials_store": "keyring", "mcp_servers": {"demo": {"command": "true"}}}
    assert tomllib.loads(config.read_text()) == saved and config.read_text().startswith("# mine")


def test_linked_dotfiles_arrive(user, both_engines):
    for name in ("CLAUDE.md", "commands/a.md", "skill/SKILL.md", "deep.md", "store/agents/b.md"):
        user.write(f"~/dotfiles/{name}", f"{name}\n", 0o444)
    user.write("~/.agents/skills/shared/SKILL.md", "shared\n")
    user.write("~/.ssh/id_rsa", "PRIVATE")
    user.write("~/.claude/projects/p/1.jsonl", "PRIVATE")
    user.write("~/.claude/skills/own/refs/keep")
    (user.home / "dotfiles/store/agents").chmod(0o555)
    links = {
        "CLAUDE.md": "../dotfiles/CLAUDE.md",
        "commands": user.home / "dotfiles/commands",
        "agents": "../dotfiles/store/agents",
        "skills/linked": "../../dotfiles/skill",
        "skills/shared": "../../.agents/skills/shared",
        "skills/own/refs/deep.md": user.home / "dotfiles/deep.md",
        "skills/dead": "/nowhere",
        "skills/loop": "loop",
        "skills/keys": user.home / ".ssh",
        "skills/history": "../projects",
        "rules": "../.ssh",
        "../dotfiles/skill/key": "../../.ssh/id_rsa",
        "../dotfiles/skill/again": ".",
    }
    for name, target in links.items():
        (user.home / ".claude" / name).symlink_to(target)

    names = "CLAUDE.md commands/a.md agents/b.md skills/linked/SKILL.md skills/shared/SKILL.md skills/own/refs/deep.md"
    done = user.sh(f"cd ~/.claude; cat {names} && touch agents/new && ! grep -Rs PRIVATE ~ /hive", *OFFLINE)
    assert done.stdout.split() == [
        "CLAUDE.md",
        "commands/a.md",
        "store/agents/b.md",
        "skill/SKILL.md",
        "shared",
        "deep.md",
    ]
    for skipped in ("dead", "loop", "keys", "history", "rules", "key", "again"):
        assert done.stderr.count(f"/{skipped}: ") == 1, done.stderr
    assert (user.home / ".claude/skills/linked").is_symlink()


def test_host_paths_resolve_or_are_named_once(user):
    user.write("~/.claude/hooks/lib.sh", "echo from-lib\n")
    user.write("~/.claude/status.sh", f". {user.home}/.claude/hooks/lib.sh\n")
    outside = user.write("~/bin/notify")
    hook = {"hooks": [{"type": "command", "command": f"{outside} done"}]}
    settings = {"statusLine": {"command": f"sh {user.home}/.claude/status.sh"}, "hooks": {"Stop": [hook, hook]}}
    user.write("~/.claude/settings.json", json.dumps(settings))
    done = user.sh("jq -r .statusLine.command ~/.claude/settings.json | sh", *OFFLINE)
    assert done.stdout == "from-lib\n"
    assert done.stderr.count(str(outside)) == 1


def test_include_and_a_moved_folder(user):
    user.write("~/job/claude/notes/today.txt", "included")
    user.write("~/job/claude/other.txt")
    user.write("~/.hive/config.yaml", "agentConfig:\n  include: [notes/today.txt]\n")
    script = "cat ~/.claude/notes/today.txt && ! test -e ~/.claude/other.txt"
    assert user.sh(script, *OFFLINE, env={"CLAUDE_HOME": "~/job/claude"}).stdout == "included"
