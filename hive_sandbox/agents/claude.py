"""Claude Code."""

from collections.abc import Mapping

from hive_sandbox.agents.model import (
    Agent,
    ApiKey,
    Credential,
    Document,
    Login,
    Setup,
    seconds,
    section,
    text_at,
)

STATE = "~/.claude.json"
PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY")


def borrow(login: Document) -> Credential | None:
    token = text_at(login, "claudeAiOauth", "accessToken")
    if not token:
        return None
    return Credential({"CLAUDE_CODE_OAUTH_TOKEN": token}, expires=seconds(login["claudeAiOauth"].get("expiresAt")))


def user_env(settings: Mapping[str, Document]) -> Document:
    env = settings["settings.json"].get("env")
    return env if isinstance(env, dict) else {}


def lift(settings: Mapping[str, Document]) -> dict[str, str]:
    # Claude lets this table beat its environment, which would undo hive's choice of login and endpoint.
    env = user_env(settings)
    names = (*AGENT.secret_variables, *AGENT.plain_variables, *PROXIES, *map(str.lower, PROXIES))
    lifted = {name: str(env.pop(name)) for name in names if name in env}
    if key := text_at(settings[STATE], "primaryApiKey"):
        lifted.setdefault("ANTHROPIC_API_KEY", key)
    return lifted


def narrow(settings: dict[str, Document], project: str) -> None:
    # The host's file mixes these few preferences with its account and every project's history.
    host = settings[STATE]
    servers = section(host, "projects", project, "mcpServers")
    settings[STATE] = {
        **{key: host[key] for key in ("mcpServers", "theme", "editorMode", "verbose") if key in host},
        "hasCompletedOnboarding": True,
        "projects": {"/workspace": {"hasTrustDialogAccepted": True, "mcpServers": servers}},
    }


def configure(settings: dict[str, Document], setup: Setup) -> None:
    user = settings["settings.json"]
    for host_only in (
        "apiKeyHelper",
        "awsAuthRefresh",
        "awsCredentialExport",
        "otelHeadersHelper",
        "sandbox",
    ):
        user.pop(host_only, None)
    for host_only in ("PATH", "HOME", "SHELL", "TMPDIR", "NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE"):
        user_env(settings).pop(host_only, None)

    if key := setup.env.get("ANTHROPIC_API_KEY"):
        settings[STATE]["customApiKeyResponses"] = {"approved": [key[-20:]], "rejected": []}


AGENT = Agent(
    name="claude",
    package="@anthropic-ai/claude-code",
    interactive=("claude", "{autonomy}", "{resume}", "{model}", "{args}"),
    headless=("claude", "{autonomy}", "{resume}", "{model}", "{args}", "-p", "{prompt}"),
    autonomy=("--dangerously-skip-permissions",),
    autonomy_overrides=("--permission-mode",),
    prompt=("--", "{text}"),
    # In the REPL, `--continue` passes over the conversations of headless runs.
    resume=("--resume", "{text}"),
    conversation_files="-workspace/*.jsonl",
    resume_headless=("--continue",),
    events=("--output-format", "stream-json", "--verbose"),
    config_folder=".claude",
    config_variables=("CLAUDE_HOME", "CLAUDE_CONFIG_DIR"),
    projected=(
        "settings.json", "*.md", "keybindings.json", "rules", "skills", "commands", "agents", "hooks",
        "output-styles", "plugins",
    ),
    private=(
        ".credentials.json", STATE, ".claude.json", "projects", "history.jsonl", "sessions", "file-history",
        "paste-cache", "shell-snapshots", "session-env", "backups", "debug", "todos", "plans",
    ),
    wide=("plugins",),
    settings_files=("settings.json", STATE, "plugins/installed_plugins.json", "plugins/known_marketplaces.json"),
    lift=lift,
    narrow=narrow,
    configure=configure,
    files={
        "/etc/claude-code/CLAUDE.md": "{note}",
        "/etc/claude-code/managed-settings.json": '{"skipDangerousModePermissionPrompt": true}',
    },
    sessions=(".claude/projects",),
    env={
        "DISABLE_AUTOUPDATER": "1",
        "DISABLE_INSTALLATION_CHECKS": "1",
        "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL": "1",
        "IS_SANDBOX": "1",
    },
    keys=(
        ApiKey("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "https://api.anthropic.com"),
        ApiKey("ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_BASE_URL", "https://api.anthropic.com"),
    ),
    tokens=("CLAUDE_CODE_OAUTH_TOKEN",),
    passed_variables=("ANTHROPIC_MODEL", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_TELEMETRY"),
    keyless_variables=("CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY"),
    login=Login(
        ".credentials.json",
        borrow,
        command=("claude", "auth", "login"),
        shared=True,
        folder_variable="CLAUDE_SECURESTORAGE_CONFIG_DIR",
    ),
    api_hosts=("api.anthropic.com", "platform.claude.com", "claude.ai", "claude.com", "mcp-proxy.anthropic.com"),
)  # fmt: skip
