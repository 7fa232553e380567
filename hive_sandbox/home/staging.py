"""The files that the entrypoint copies into the home, and that are mounted elsewhere inside."""

import os
from pathlib import Path

from hive_sandbox.plan.mounts import HOME


class Staging:
    def __init__(self, run_folder: Path) -> None:
        self.shared = run_folder / "shared"
        self.moved: dict[str, Path] = {}
        """Folders inside that are mounts of their own, and so are written in place."""

    def path(self, target: str) -> Path:
        """Where to put the file that is to appear at `target`."""
        for folder, place in self.moved.items():
            if (target + "/").startswith(folder + "/"):
                return Path(f"{place}{target.removeprefix(folder)}")
        in_home = target.startswith(HOME + "/")
        return Path(f"{self.shared}/home{target.removeprefix(HOME)}" if in_home else f"{self.shared}/root{target}")

    def write(self, target: str, data: bytes, mode: int = 0o600) -> None:
        with open(self._fresh(target), "xb", opener=lambda path, flags: os.open(path, flags, mode)) as file:
            file.write(data)

    def copy(self, source: Path, target: str) -> None:
        self.write(target, source.read_bytes(), source.stat().st_mode & 0o755 | 0o600)

    def link(self, target: str, destination: str) -> None:
        self._fresh(target).symlink_to(destination)

    def folder(self, target: str) -> None:
        os.makedirs(self.path(target), exist_ok=True)

    def _fresh(self, target: str) -> Path:
        path = self.path(target)
        os.makedirs(path.parent, exist_ok=True)
        path.unlink(missing_ok=True)
        return path
