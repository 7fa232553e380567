"""Reads the allowlisted part of one agent config folder on the host."""

import json
import os
import re
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from hive_sandbox.agents.model import Agent, Document
from hive_sandbox.errors import HiveError
from hive_sandbox.plan.mounts import HOME
from hive_sandbox.plan.path_policy import PathPolicy

MAX_FILE_BYTES = 64 << 20
JSON_COMMENT = r'(?s)("(?:\\.|[^"\\])*")|//[^\n]*|/\*.*?\*/'


def parse_document(name: str, data: bytes) -> Document:
    """Raises ValueError for anything but a TOML or JSON table. Gemini and Copilot allow comments in JSON."""
    text = data.decode("utf-8-sig")
    try:
        if name.endswith(".toml"):
            import tomllib

            return tomllib.loads(text)
        try:
            document = json.loads(text)
        except ValueError:
            document = json.loads(re.sub(JSON_COMMENT, r"\1", text).strip() or "{}")
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    if not isinstance(document, dict):
        raise ValueError("it is not a table of settings")
    return document


def format_document(name: str, document: Document) -> bytes:
    if name.endswith(".toml"):
        import tomli_w

        return tomli_w.dumps(document).encode()
    return json.dumps(document, indent=2).encode() + b"\n"


def matches(name: str, pattern: str) -> bool:
    # fnmatch compiles each pattern, which is too slow for the many that are plain names.
    return fnmatchcase(name, pattern) if "*" in pattern or "?" in pattern else name == pattern


class ConfigSource:
    def __init__(self, agent: Agent, folder: Path | None, user_home: Path, policy: PathPolicy) -> None:
        """`folder` is None for a sandbox that gets none of the user's config."""
        self.agent, self.user_home, self.policy = agent, user_home, policy
        self.folder = folder
        self.target = f"{HOME}/{agent.config_folder}"
        self.entries: dict[str, Path] = {}
        """What goes in, by name, as real paths."""
        self.notices: list[str] = []
        self.settings: dict[str, Document] = {}
        self.originals: dict[str, bytes] = {}
        self.unreadable: set[str] = set()
        self.include(agent.projected)
        for pattern in agent.settings_files:
            top, _, rest = pattern.partition("/")
            found = self.entries[top].glob(rest) if "*" in rest and top in self.entries else ()
            for name in (f"{top}/{path.name}" for path in found) if "*" in rest else (pattern,):
                self.settings[name] = self._read_settings(name)

    def is_private(self, name: str) -> bool:
        return any(matches(name.partition("/")[0], pattern) for pattern in self.agent.private)

    def include(self, patterns: tuple[str, ...]) -> None:
        if not (self.folder and patterns and self.folder.is_dir()):
            return
        names = sorted(name for name in os.listdir(self.folder) if any(matches(name, p) for p in patterns))
        names += [name for name in patterns if "/" in name and os.path.lexists(self.folder / name)]
        for name in names:
            covered = name in self.entries or name.partition("/")[0] in self.entries
            if not covered and not self.is_private(name) and (real := self.follow(self.folder / name)):
                self.entries[name] = real

    def follow(self, path: Path) -> Path | None:
        """Where `path` really is, or None with a notice if that must stay out or does not exist."""
        real = Path(os.path.realpath(path))
        if not (real.is_dir() or real.is_file()):
            problem = "it is a dead link or a loop" if not real.exists() else "it is not a file or folder"
        elif reason := self.policy.refusal(real):
            problem = f"it leads to {real}, which {reason}"
        elif not os.access(real, os.R_OK):
            problem = "it cannot be read"
        elif real.is_file() and real.stat().st_size > MAX_FILE_BYTES:
            problem = "it is larger than 64 MiB"
        else:
            return real
        self.notices.append(f"skipped {path}: {problem}")
        return None

    def read_private(self, name: str) -> bytes | None:
        """A login or state file, from which only chosen values go on."""
        if self.folder:
            inner = name.removeprefix("~/")
            for path in (self.folder / inner, *([self.user_home / inner] if inner != name else [])):
                with suppress(OSError):
                    if path.is_file() and path.stat().st_size <= MAX_FILE_BYTES:
                        return path.read_bytes()
        return None

    def key_file_variables(self) -> dict[str, str]:
        agent = self.agent
        data = self.read_private(agent.key_file) if agent.key_file else None
        if not data:
            return {}
        from hive_sandbox.settings.variables_file import parse_variables

        try:
            found = parse_variables(data, f"{self.folder}/{agent.key_file}")
        except HiveError as error:
            self.notices.append(f"skipped {error.message}")
            return {}
        return {name: found[name].text() for name in (*agent.secret_variables, *agent.plain_variables) if name in found}

    def _read_settings(self, name: str) -> Document:
        top, _, rest = name.partition("/")
        if private := name in self.agent.private:
            data = self.read_private(name)
        elif top in self.entries and (path := self.entries[top] / rest).is_file() and self.follow(path):
            data = self.originals[name] = path.read_bytes()
        else:
            data = None
        try:
            return parse_document(name, data) if data else {}
        except ValueError as error:
            self.unreadable |= set() if private else {name}
            self.notices.append(f"cannot adapt {self.agent.name}'s {name} for the sandbox: {error}")
            return {}
