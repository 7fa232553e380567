"""Which host paths may enter a sandbox. Every path given here has had its links resolved."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from hive_sandbox.errors import HiveError

CREDENTIAL_STORES = (
    ".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker", ".oci", ".netrc", ".git-credentials", ".npmrc",
    ".pypirc", ".pgpass", ".vault-token", ".password-store", ".pki", ".mozilla", ".terraform.d",
    ".cargo/credentials.toml", ".config/gcloud", ".config/gh", ".config/glab-cli", ".config/op",
    ".config/sops", ".config/rclone", ".config/containers", ".config/git/credentials",
    ".config/github-copilot", ".config/google-chrome", ".config/chromium", ".local/share/keyrings",
    ".local/share/kwalletd", ".local/share/containers", "Library/Keychains", "Library/Cookies",
    "Library/Application Support/Google/Chrome", "Library/Application Support/Firefox",
)  # fmt: skip
"""Relative to the home folder."""

SYSTEM_PLACES = {
    "/proc": "a kernel interface",
    "/sys": "a kernel interface",
    "/dev": "the host's devices",
    "/etc/shadow": "a credential store",
    "/etc/ssh": "a credential store",
    "/run/user": "a run-time folder",
    "/run/podman": "an engine socket",
    "/run/containerd": "an engine socket",
    "/run/docker.sock": "an engine socket",
    "/var/run/docker.sock": "an engine socket",
}


class PathPolicy(NamedTuple):
    home: str
    protected: Mapping[str, str]
    """Each place that must stay out, and what it is."""
    ignore_case: bool = False

    def refusal(self, path: Path) -> str | None:
        """Why `path` must stay out, as a phrase that follows its name, or None if it may go in."""
        asked = self._comparable(os.fspath(path))
        if asked == "/":
            return "is the root folder"
        if (home := self._comparable(self.home)).startswith(asked):
            return "is your home folder" if home == asked else "contains your home folder"
        for place, what in self.protected.items():
            guarded = self._comparable(place)
            if guarded == asked:
                return f"is {what}"
            if guarded.startswith(asked):
                return f"contains {place}, {what}"
            if asked.startswith(guarded):
                return f"lies inside {place}, {what}"
        return None

    def require(self, path: Path, role: str, hint: str) -> None:
        if reason := self.refusal(path):
            raise HiveError(f"refusing {role}: {path} {reason}", hint)

    def _comparable(self, path: str) -> str:
        return (path.casefold() if self.ignore_case else path).rstrip("/") + "/"
