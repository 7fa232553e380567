"""Gemini CLI."""

from hive_sandbox.agents.model import (
    Agent,
    ApiKey,
    Credential,
    Document,
    Login,
    Setup,
    filling_node_cache,
    seconds,
    section,
    text_at,
)

LOGIN_FILE = "oauth_creds.json"


def borrow(login: Document, also: tuple[str, ...] = ()) -> Credential | None:
    if not text_at(login, "access_token"):
        return None
    # Only token fields pass: with others, Gemini reads the file as a recipe that can run commands.
    copy: Document = {name: text_at(login, name) for name in ("access_token", "token_type", "scope", *also)}
    expires = seconds(login.get("expiry_date"))
    if expires:
        copy["expiry_date"] = login["expiry_date"]
    return Credential(files={LOGIN_FILE: copy}, expires=None if also else expires)


def keep(login: Document) -> Credential | None:
    return borrow(login, also=("refresh_token",))


def configure(settings: dict[str, Document], setup: Setup) -> None:
    user = settings["settings.json"]
    section(user, "general").update(enableAutoUpdate=False, enableAutoUpdateNotification=False)
    section(user, "tools").pop("sandbox", None)
    section(user, "ide")["hasSeenNudge"] = True
    auth = section(user, "security", "auth")
    if setup.env.get("GOOGLE_GENAI_USE_VERTEXAI"):
        auth["selectedType"] = "vertex-ai"
    elif setup.env.get("GEMINI_API_KEY"):
        auth["selectedType"] = "gemini-api-key"
    elif LOGIN_FILE in setup.files:
        auth["selectedType"] = "oauth-personal"
    else:
        auth.pop("selectedType", None)


AGENT = Agent(
    name="gemini",
    package="@google/gemini-cli",
    interactive=("gemini", "{autonomy}", "{resume}", "{model}", "{args}"),
    headless=("gemini", "{autonomy}", "{resume}", "{model}", "{args}", "{prompt}"),
    autonomy=("--approval-mode=yolo",),
    autonomy_overrides=("--approval-mode", "--yolo", "-y"),
    prompt=("--prompt={text}",),
    resume=("--resume", "latest"),
    resume_headless=("--resume", "latest"),
    events=("--output-format", "stream-json"),
    config_folder=".gemini",
    config_variables=("GEMINI_HOME",),
    projected=(
        "settings.json", "GEMINI.md", "keybindings.json", "mcp-server-enablement.json", "extensions",
        "commands", "skills", "agents", "policies", "hooks",
    ),
    private=(
        LOGIN_FILE, "gemini-credentials.json", "google_accounts.json", "mcp-oauth-tokens.json",
        "a2a-oauth-tokens.json", ".env", "tmp", "history",
    ),
    wide=("extensions",),
    settings_files=("settings.json", "extensions/extension-enablement.json"),
    configure=configure,
    files={
        "/home/agent/.gemini/extensions/hive-sandbox/gemini-extension.json":
            '{"name": "hive-sandbox", "version": "1.0.0"}',
        "/home/agent/.gemini/extensions/hive-sandbox/GEMINI.md": "{note}",
    },
    sessions=(".gemini/tmp",),
    env={"GEMINI_CLI_TRUST_WORKSPACE": "true", "GEMINI_SANDBOX": "false", "NO_BROWSER": "true"},
    # The relaunch doubles start-up, and only the REPL needs it, to restart itself.
    headless_env={"GEMINI_CLI_NO_RELAUNCH": "true"},
    image_steps=filling_node_cache("gemini --version"),
    keys=(
        ApiKey("GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL", "https://generativelanguage.googleapis.com"),
    ),
    key_file=".env",
    passed_variables=("GEMINI_MODEL", "GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_LOCATION"),
    keyless_variables=("GOOGLE_GENAI_USE_VERTEXAI", "GOOGLE_GENAI_USE_GCA"),
    login=Login(
        LOGIN_FILE,
        borrow,
        command=("gemini",),
        keep=keep,
        hint="choose Google sign-in, then type /quit. For an API key, use `hive login gemini --key`",
    ),
    api_hosts=("generativelanguage.googleapis.com", "cloudcode-pa.googleapis.com", "oauth2.googleapis.com"),
)  # fmt: skip
