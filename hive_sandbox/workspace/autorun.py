"""Files that a tool on the host acts on without being asked."""

import json
from collections.abc import Callable

NAMES = frozenset((
    ".envrc", ".hive.yaml", ".mcp.json", "opencode.json", "opencode.jsonc", ".aider.conf.yml", ".devcontainer.json",
    ".pre-commit-config.yaml", "lefthook.yml", "lefthook.yaml", ".lefthook.yml", "lefthook-local.yml", ".gitmodules",
    ".lfsconfig", ".gitlab-ci.yml", ".travis.yml", "azure-pipelines.yml", "bitbucket-pipelines.yml", "jenkinsfile",
    "mise.toml", ".mise.toml", "mise.local.toml", ".exrc", ".nvimrc", ".nvim.lua", ".lazy.lua", ".dir-locals.el",
    ".npmrc", ".yarnrc", ".yarnrc.yml", ".pnpmfile.cjs", "sitecustomize.py", ".gdbinit", ".lldbinit",
))  # fmt: skip
PLACES = (
    "/.vscode/tasks.json", "/.vscode/settings.json", "/.vscode/launch.json", "/.vscode/mcp.json", "/.zed/",
    "/.idea/workspace.xml", "/.idea/runconfigurations/", "/.idea/watchertasks.xml", "/.idea/startup.xml",
    "/.devcontainer/", "/.claude/settings", "/.claude/hooks/", "/.claude/agents/", "/.claude/commands/",
    "/.claude/skills/", "/.codex/", "/.gemini/", "/.cursor/mcp.json", "/.cursor/hooks", "/.opencode/",
    "/.github/workflows/", "/.github/actions/", "/.github/hooks/", "/.github/copilot/", "/.github/mcp.json",
    "/.circleci/", "/.buildkite/", "/.forgejo/workflows/", "/.gitea/workflows/", "/.husky/", "/.githooks/",
    "/.cargo/config",
)  # fmt: skip
INSTALL_SCRIPTS = ("preinstall", "install", "postinstall", "prepare")


def runs_on_host(path: str, *, is_link: bool, contents: Callable[[], tuple[bytes, bytes]]) -> bool:
    """For a relative path that a run added or changed. `contents` gives the old and the new."""
    path = "/" + path.lower()
    name = path.rpartition("/")[2]
    if name == "package.json":
        old, new = map(_install_scripts, contents())
        return any(new) and new != old
    if name in NAMES or name.endswith(".code-workspace") or any(place in path for place in PLACES):
        return True
    # A link can stand in for a whole folder, such as `.vscode`.
    return is_link and any(place.startswith(f"/{name}/") for place in PLACES)


def _install_scripts(manifest: bytes) -> list[object]:
    try:
        return list(map(json.loads(manifest)["scripts"].get, INSTALL_SCRIPTS))
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        return []
