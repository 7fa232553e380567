"""Which untracked paths count as secrets. Names alone decide, so nothing here touches a file."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

NAMES = frozenset((
    ".envrc", ".envrc.local", ".envrc.private", ".flaskenv", ".netrc", "_netrc", ".npmrc", ".pypirc", ".pgpass",
    ".my.cnf", ".htpasswd", ".git-credentials", ".vault-token", ".vault_pass", ".s3cfg", ".dockercfg", ".secret",
    ".secrets", ".sentryclirc", "credentials", "credentials.json", "credentials.toml", "credentials.yaml",
    "credentials.yml", ".credentials.json", "secrets.json", "secrets.toml", ".secrets.toml", "secrets.yaml",
    "secrets.yml", "kubeconfig", "application_default_credentials.json",
))  # fmt: skip
PREFIXES = (".env.", ".env-", ".env_", ".dev.vars", "id_rsa", "id_dsa", "id_ecdsa", "id_ed25519")
JSON_PREFIXES = ("client_secret", "service-account", "service_account", "serviceaccount")
SUFFIXES = (
    ".env", ".pem", ".key", ".p8", ".p12", ".pfx", ".ppk", ".jks", ".keystore", ".kdbx", ".kubeconfig", ".tfvars",
    ".tfvars.json", ".tfstate", ".tfstate.backup",
)  # fmt: skip
FOLDERS = frozenset((".ssh", ".aws", ".azure", ".gnupg", ".kube", ".secrets"))
PUBLIC_WORDS = frozenset(("example", "sample", "template", "tmpl", "tpl", "dist", "defaults", "schema", "pub"))
PUBLIC_NAMES = frozenset(("ca.pem", "cacert.pem", "chain.pem", "fullchain.pem", "public.pem", "public.key"))
_ANY_PREFIX = PREFIXES + JSON_PREFIXES


def is_secret(relative_path: str, hide: Sequence[str], reveal: Sequence[str]) -> bool:
    """Whether an untracked file is hidden, by its own name or by a folder that it lies in."""
    parts = relative_path.split("/")
    by_default = bool(secret_names(parts[-1:])) or any(part.lower() in FOLDERS for part in parts[:-1])
    return (by_default or is_listed(relative_path, hide)) and not is_revealed(relative_path, reveal)


def secret_names(names: Iterable[str]) -> list[str]:
    """The file names that are secret by default. Every file of a workspace passes through here."""
    return [
        name
        for name in names
        if ((low := name.lower()) in NAMES or low.endswith(SUFFIXES) or low.startswith(_ANY_PREFIX))
        and not _is_public(low)
    ]


def is_listed(relative_path: str, hide: Sequence[str]) -> bool:
    """As in `.gitignore`, a pattern with no slash holds at any depth."""
    return any(_covers(pattern if "/" in pattern.rstrip("/") else f"**/{pattern}", relative_path) for pattern in hide)


def is_revealed(relative_path: str, reveal: Sequence[str]) -> bool:
    """Always from the top, so that revealing one `.env` does not reveal the others."""
    return any(_covers(pattern, relative_path) for pattern in reveal)


def _is_public(name: str) -> bool:
    if name.startswith(JSON_PREFIXES) and not name.endswith((".json", *SUFFIXES)):
        return True
    return name in PUBLIC_NAMES or not PUBLIC_WORDS.isdisjoint(name.replace("-", ".").replace("_", ".").split("."))


def _covers(pattern: str, path: str) -> bool:
    """Whether the pattern names the path or a folder above it."""
    parts, reached = path.split("/"), {0}
    for word in pattern.split("/"):
        if word == "**" and reached:
            reached = set(range(min(reached), len(parts) + 1))
        elif word not in ("", "."):
            reached = {at + 1 for at in reached if at < len(parts) and _fits(parts[at], word)}
    return bool(reached)


def _fits(name: str, word: str) -> bool:
    return name == word or (any(sign in word for sign in "*?[") and fnmatchcase(name, word))
