"""The sandbox's `~/.gitconfig`: the host's effective identity and a few preferences."""

import os
from collections.abc import Mapping
from pathlib import Path

from hive_sandbox.home.staging import Staging
from hive_sandbox.host import process
from hive_sandbox.plan import names
from hive_sandbox.plan.additions import Additions
from hive_sandbox.plan.mounts import HOME
from hive_sandbox.plan.path_policy import PathPolicy

IDENTITY_VARIABLES = ("GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL", "EMAIL")
CARRIED = (
    "user.name", "user.email", "author.name", "author.email", "committer.name", "committer.email",
    "init.defaultbranch", "core.autocrlf", "pull.rebase", "pull.ff", "merge.conflictstyle", "rebase.autostash",
)  # fmt: skip
GITHUB_OVER_HTTPS = """[url "https://github.com/"]
\tinsteadOf = git@github.com:
\tinsteadOf = ssh://git@github.com/
"""


def git_additions(env: Mapping[str, str], agent: str, *, github: bool) -> Additions:
    variables = {name: env[name] for name in IDENTITY_VARIABLES if env.get(name)}
    if github:
        variables["HIVE_GITHUB_VARIABLES"] = "GH_TOKEN" + " GITHUB_PERSONAL_ACCESS_TOKEN" * (agent == "copilot")
    return Additions(
        env=variables,
        # Signing keys stay on the host.
        git_config={"commit.gpgSign": "false", "tag.gpgSign": "false", "push.gpgSign": "false"},
        note=(
            "`gh` and `git push` over HTTPS are signed in to GitHub."
            if github
            else "There is no GitHub token; the user can give one with `--gh-token`.",
        ),
    )


def stage_git_settings(
    staging: Staging, project: Path, env: Mapping[str, str], policy: PathPolicy, secrets: Mapping[str, str]
) -> None:
    carried = {"user.name": "hive agent", "user.email": env.get("EMAIL") or "agent@hive.invalid"}
    ignore = os.path.join(env.get("XDG_CONFIG_HOME") or f"{policy.home}/.config", "git/ignore")
    for scope, key, value in _host_config(project, env):
        if key in CARRIED:
            carried[key] = value
        elif key == "core.excludesfile" and scope in ("system", "global"):
            ignore = policy.home + value[1:] if value.startswith("~/") else value
    real = Path(os.path.realpath(ignore))
    if os.path.isabs(ignore) and os.path.isfile(real) and not policy.refusal(real):
        staging.copy(real, f"{HOME}/.config/git/ignore")
    lines = [f"[{key.partition('.')[0]}]\n\t{key.partition('.')[2]} = {_quote(v)}\n" for key, v in carried.items()]
    lines.append("[safe]\n\tdirectory = *\n")
    if names.GITHUB_TOKEN in secrets:
        lines.append(GITHUB_OVER_HTTPS)
    staging.write(f"{HOME}/.gitconfig", os.fsencode("".join(lines)))


def _host_config(project: Path, env: Mapping[str, str]) -> list[tuple[str, str, str]]:
    """Listing the config runs nothing that it names, and follows conditional includes."""
    try:
        done = process.run(["git", "config", "--list", "--null", "--show-scope"], env=env, cwd=project, timeout=10)
    except process.MissingProgram:
        return []
    fields = os.fsdecode(done.stdout).split("\0")
    entries = ((scope, *entry.partition("\n")) for scope, entry in zip(fields[::2], fields[1::2], strict=False))
    return [(scope, key, value if has_value else "true") for scope, key, has_value, value in entries]


def _quote(value: str) -> str:
    return '"' + value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
