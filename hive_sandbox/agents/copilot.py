"""GitHub Copilot CLI."""

from hive_sandbox.agents.model import Agent, ApiKey, Credential, Document, Login, Setup, filling_node_cache, text_at

# Unpacks 235 MB once, and skips the Node wrapper, which is slow and swallows SIGTERM.
IMAGE_STEPS = r"""
ENV COPILOT_PKG_CACHE_HOME=/opt/copilot
RUN native=$(find "$(npm root -g)/@github" -path '*/copilot-linux-*/copilot' -type f | head -n 1) \
 && ln -sf "${native:?}" "$(command -v copilot)" \
 && HOME=/tmp/warm COPILOT_AUTO_UPDATE=false copilot --version && chmod -R a+rX /opt/copilot && rm -rf /tmp/*
"""


def borrow(login: Document) -> Credential | None:
    account = ":".join(text_at(login, "lastLoggedInUser", part) for part in ("host", "login"))
    token = text_at(login, "authTokens", account, "token") or text_at(login, "copilotTokens", account)
    # This variable outranks GH_TOKEN, so `--gh-token` cannot replace the login.
    return Credential({"COPILOT_GITHUB_TOKEN": token}) if token else None


def configure(settings: dict[str, Document], setup: Setup) -> None:
    settings["settings.json"].update(storeTokenPlaintext=True, autoUpdate=False)


def narrow(settings: dict[str, Document], project: str) -> None:
    # The host's file mixes the plugin records with its tokens.
    plugins = {key: value for key, value in settings["config.json"].items() if "plugins" in key.lower()}
    settings["config.json"] = {**plugins, "trustedFolders": ["/workspace"]}


AGENT = Agent(
    name="copilot",
    package="@github/copilot",
    interactive=("copilot", "{autonomy}", "{resume}", "{model}", "{args}"),
    headless=("copilot", "{autonomy}", "{resume}", "{model}", "{args}", "{prompt}"),
    autonomy=("--yolo",),
    # Alone, `--version` answers before Copilot loads the rest of itself.
    autonomy_overrides=("--version",),
    autonomy_env={"COPILOT_ALLOW_ALL": "true"},
    prompt=("--prompt={text}",),
    resume=("--continue",),
    resume_headless=("--continue",),
    events=("--output-format", "json"),
    config_folder=".copilot",
    config_variables=("COPILOT_HOME",),
    projected=(
        "settings.json", "copilot-instructions.md", "mcp-config.json", "lsp-config.json", "instructions",
        "hooks", "agents", "skills", "installed-plugins",
    ),
    private=(
        "config.json", "providers.json", "mcp-oauth-config", "mcp-secrets", "session-state",
        "session-store.db*", "command-history-state.json", "logs",
    ),
    wide=("installed-plugins",),
    settings_files=("settings.json", "config.json", "mcp-config.json", "lsp-config.json", "hooks/*.json"),
    narrow=narrow,
    configure=configure,
    files={"/home/agent/.hive-note/hive.instructions.md": "{note}"},
    sessions=(".copilot/session-state",),
    env={
        "COPILOT_AUTO_UPDATE": "false",
        "COPILOT_SETUP_TERMINAL": "false",
        "COPILOT_CUSTOM_INSTRUCTIONS_DIRS": "/home/agent/.hive-note",
    },
    image_steps=IMAGE_STEPS + filling_node_cache("COPILOT_AUTO_UPDATE=false COPILOT_OFFLINE=true copilot help config"),
    keys=(ApiKey("COPILOT_PROVIDER_API_KEY", "COPILOT_PROVIDER_BASE_URL"),),
    tokens=("COPILOT_GITHUB_TOKEN",),
    passed_variables=(
        "COPILOT_MODEL", "COPILOT_OFFLINE", "COPILOT_PROVIDER_TYPE", "COPILOT_PROVIDER_WIRE_API", "COPILOT_GH_HOST",
    ),
    keyless_variables=("COPILOT_PROVIDER_BASE_URL",),
    login=Login(
        "config.json",
        borrow,
        command=("copilot", "login", "--device-code"),
        caution="it can also write to your GitHub repositories",
    ),
    api_hosts=("github.com", "api.github.com", "*.githubcopilot.com"),
)  # fmt: skip
