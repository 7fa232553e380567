"""OpenAI Codex."""

import json
from collections.abc import Mapping

from hive_sandbox.agents.model import (
    Agent,
    ApiKey,
    Credential,
    Document,
    Login,
    Setup,
    Words,
    section,
    text_at,
    value_at,
)

OTHER_PROVIDER = "HIVE_CODEX_PROVIDER"
SYSTEM_CONFIG = """check_for_update_on_startup = false
[features]
daemon_auto_start = false
[projects."/workspace"]
trust_level = "trusted"
"""


def expiry(jwt: str) -> float | None:
    import base64

    try:
        return float(json.loads(base64.urlsafe_b64decode(jwt.split(".")[1] + "=="))["exp"])
    except (ValueError, LookupError, TypeError):
        return None


def borrow(login: Document) -> Credential | None:
    tokens = {name: text_at(login, "tokens", name) for name in ("id_token", "access_token", "account_id")}
    if tokens["access_token"]:
        # Codex cannot parse the file without the key, so the refresh token is emptied, not removed.
        copy = {
            "auth_mode": "chatgpt",
            "last_refresh": text_at(login, "last_refresh") or None,
            "tokens": {**tokens, "refresh_token": ""},
        }
        return Credential(files={"auth.json": copy}, expires=expiry(tokens["access_token"]))
    key = text_at(login, "OPENAI_API_KEY")
    return Credential({"CODEX_API_KEY": key}) if key else None


def lift(settings: Mapping[str, Document]) -> dict[str, str]:
    config = settings["config.toml"]
    provider = text_at(config, "model_provider")
    own_login = provider in ("", "openai") or value_at(config, "model_providers", provider, "requires_openai_auth")
    lifted = {"OPENAI_BASE_URL": text_at(config, "openai_base_url"), OTHER_PROVIDER: "" if own_login else provider}
    return {name: value for name, value in lifted.items() if value}


def flags(settings: Mapping[str, Document]) -> Words:
    # Codex ties its approval of a hook to the hook's path, which differs inside.
    has_hooks = settings["hooks.json"] or settings["config.toml"].get("hooks")
    return ("--dangerously-bypass-hook-trust",) if has_hooks else ()


def configure(settings: dict[str, Document], setup: Setup) -> None:
    config = settings["config.toml"]
    config["cli_auth_credentials_store"] = config["mcp_oauth_credentials_store"] = "file"
    config["check_for_update_on_startup"] = False
    section(config, "features")["daemon_auto_start"] = False
    for host_only in ("projects", "sqlite_home", "log_dir", "profile"):
        config.pop(host_only, None)
    # Codex ignores both variables in some modes, and reads these two files in all of them.
    if url := setup.env.get("OPENAI_BASE_URL"):
        config["openai_base_url"] = url
    if key := setup.env.get("CODEX_API_KEY") or setup.env.get("OPENAI_API_KEY"):
        settings["auth.json"] = {"auth_mode": "apikey", "OPENAI_API_KEY": key}


AGENT = Agent(
    name="codex",
    package="@openai/codex",
    interactive=("codex", "{resume}", "{autonomy}", "{model}", "{args}"),
    headless=("codex", "exec", "{autonomy}", "{model}", "{args}", "{resume}", "{prompt}"),
    autonomy=("--dangerously-bypass-approvals-and-sandbox",),
    autonomy_overrides=(
        "--dangerously-bypass-approvals-and-sandbox", "--yolo", "--sandbox", "-s", "--ask-for-approval", "-a",
    ),
    prompt=("--", "{text}"),
    prompt_on_stdin=("-",),
    resume=("resume", "--last", "--include-non-interactive"),
    resume_headless=("resume", "--last"),
    events=("--json",),
    config_folder=".codex",
    config_variables=("CODEX_HOME",),
    projected=(
        "config.toml", "*.config.toml", "AGENTS.md", "AGENTS.override.md", "hooks.json", "hooks", "skills",
        "rules", "prompts", "agents", "plugins",
    ),
    private=(
        "auth.json", ".env", ".credentials.json", "sessions", "archived_sessions", "history.jsonl",
        "session_index.jsonl", "log", "shell_snapshots", "*.sqlite*",
    ),
    wide=("plugins",),
    settings_files=("config.toml", "hooks.json"),
    lift=lift,
    configure=configure,
    flags=flags,
    files={
        "/etc/codex/config.toml": SYSTEM_CONFIG,
        "/etc/codex/requirements.toml": "additional_developer_instructions = {note_json}\n",
    },
    sessions=(".codex/sessions", ".codex/thread-writer-locks"),
    keys=(
        ApiKey("CODEX_API_KEY", "OPENAI_BASE_URL", "https://api.openai.com/v1"),
        ApiKey("OPENAI_API_KEY", "OPENAI_BASE_URL", "https://api.openai.com/v1"),
    ),
    key_file=".env",
    keyless_variables=(OTHER_PROVIDER,),
    login=Login("auth.json", borrow, command=("codex", "login", "--device-auth"), shared=True),
    api_hosts=("api.openai.com", "auth.openai.com", "chatgpt.com"),
)  # fmt: skip
