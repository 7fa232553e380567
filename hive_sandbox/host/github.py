"""The host's GitHub token."""

from collections.abc import Mapping

from hive_sandbox.errors import HiveError
from hive_sandbox.host import process


def github_token(env: Mapping[str, str]) -> str:
    if token := env.get("GH_TOKEN") or env.get("GITHUB_TOKEN"):
        return token.strip()
    hint = "Run `gh auth login` or set GH_TOKEN, or run without the token."
    try:
        done = process.run(["gh", "auth", "token"], env=env, cwd="/", timeout=60)
    except process.MissingProgram:
        raise HiveError("a GitHub token was asked for, but gh is not installed", hint) from None
    if not (done.ok and done.text):
        raise HiveError(f"a GitHub token was asked for, but gh has none: {done.complaint}", hint)
    return done.text
