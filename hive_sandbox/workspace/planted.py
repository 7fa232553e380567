"""The closing check: whatever would make the host's git run code, and was not there at the start, is moved aside."""

import os
import stat
from collections.abc import Collection, Mapping
from typing import Any

from hive_sandbox.errors import HiveError
from hive_sandbox.workspace.git_controls import Controls, Kind
from hive_sandbox.workspace.git_folders import (
    Roots,
    git_folder_of,
    is_sandbox_path,
    is_worktree_record,
    pointer_target,
)
from hive_sandbox.workspace.host_git import HostGit
from hive_sandbox.workspace.layout import Layout
from hive_sandbox.workspace.paths import name_of, parent, within_any
from hive_sandbox.workspace.placeholders import OWN_COMMONDIR
from hive_sandbox.workspace.quarantine import Quarantine
from hive_sandbox.workspace.safe_config import STRATEGIES, config_text, is_harmless
from hive_sandbox.workspace.store import digest
from hive_sandbox.workspace.tree import Tree

MAX_TEXT_BYTES = 1 << 20
REBASE_STEPS = (
    "p pick r reword e edit s squash f fixup b break d drop l label t reset m merge u update-ref noop".split()  # noqa: SIM905
)

Known = Mapping[str, list[Any]]
"""The inode and the state of each control."""


def record_controls(roots: Roots, layouts: list[Layout], git: HostGit, tree: Tree) -> dict[str, list[Any]]:
    states = {path: _state(tree, kind, path) for kind, path in Controls(roots, git).everywhere(layouts)}
    return {path: state for path, state in states.items() if state}


class Inspection:
    def __init__(self, roots: Roots, git: HostGit, tree: Tree, known: Known, quarantine: Quarantine) -> None:
        self.roots, self.git, self.tree, self.known, self.quarantine = roots, git, tree, known, quarantine
        self._renamed = {(name_of(path), *state) for path, state in known.items()}

    def run(self, layouts: list[Layout], untouched: Collection[str]) -> None:
        """`untouched` has been out of the sandbox's reach throughout, so any change there is the user's."""
        self._git_folders = {folder for layout in layouts for folder in layout.git_folders}
        controls = Controls(self.roots, self.git, self.tree.unlock)
        controls.is_users_own = lambda hook: hook not in self.known and bool(within_any(hook, untouched))
        for kind, path in controls.everywhere(layouts):
            state = None if within_any(path, untouched) else _state(self.tree, kind, path)
            if not state or state[1] == self.known.get(path, (0, None))[1]:
                continue
            # A repository may be moved with all that it holds, but links and pointers then mean something else.
            if kind in ("config", "hook") and (name_of(path), *state) in self._renamed:
                continue
            try:
                self._judge(kind, path, state[1])
            except HiveError:
                # Git hangs on it, and one such file must not end the check.
                self.quarantine.take(path, "cannot be checked")

    def _judge(self, kind: Kind, path: str, state: str) -> None:
        form, _, text = state.partition(":")
        if kind == "pointer":
            if not self._stays_inside(path):
                self.quarantine.take(path, "leads git out of the workspace")
        elif kind == "index":
            if self._names_outside_submodule(parent(path)):
                self.quarantine.take(path, "names a submodule outside the workspace")
        elif form != "text":
            reason = "a hook" if kind == "hook" else "a link or odd file in git's way"
            self.quarantine.take(path, reason, self._known_text(path))
        elif kind == "config":
            self._judge_config(path, text)
        elif kind == "commondir":
            is_record = text.rstrip("\n") == "../.." and is_worktree_record(parent(path))
            if text != OWN_COMMONDIR and not (is_record and parent(parent(parent(path))) in self._git_folders):
                self.quarantine.take(path, "gives git another config")
        elif kind == "todo":
            lines, before = text.split("\n"), self._known_text(path).split("\n")
            kept = [line for line in lines if line in before or _is_plain_step(line)]
            if kept != lines:
                self.quarantine.take(path, "commands for a rebase to run", "\n".join(kept))
        elif text.strip() not in STRATEGIES:
            self.quarantine.take(path, "a merge program")

    def _judge_config(self, path: str, text: str) -> None:
        old_text = self._known_text(path)
        entries, before = self.git.config(text), self.git.config(old_text) or []
        if entries is None:
            self.quarantine.take(path, "settings that cannot be checked", old_text)
            return
        risky = [e for e in entries if e not in before and not is_harmless(e, parent(path), self.roots)]
        if risky:
            keys, dropped = dict.fromkeys(key for key, _ in risky), set(risky)
            # A setting that was overwritten gets its old value back.
            kept = [e for e in entries if e not in dropped] + [e for e in before if e[0] in keys and e not in entries]
            replacement = old_text if kept == before else config_text(kept)
            self.quarantine.take(path, ", ".join(list(keys)[:5]), replacement)

    def _known_text(self, path: str) -> str:
        form, _, text = self.known.get(path, (0, ""))[1].partition(":")
        return str(text) if form == "text" else ""

    def _names_outside_submodule(self, git_folder: str) -> bool:
        """`git status` runs git in every submodule. Git itself lists them, as a second parser could be misled."""
        # The config has been checked by now. Even so, this shuts both ways in which a listing can start a program.
        env = {"GIT_DIR": git_folder, "GIT_WORK_TREE": "/", "GIT_ALLOW_PROTOCOL": ""}
        listed = self.git.run("-c", "core.fsmonitor=", "ls-files", "--stage", "-z", stdin="", env=env) or ""
        suspects = listed.split("\0") if "\t/" in listed or ".." in listed else ()
        paths = (line.partition("\t")[2] for line in suspects)
        return any(path.startswith("/") or ".." in path.split("/") for path in paths)

    def _stays_inside(self, pointer: str) -> bool:
        if os.path.islink(pointer):
            return os.path.isdir(pointer) and os.path.realpath(pointer) in self._git_folders
        return git_folder_of(pointer) in self._git_folders or is_sandbox_path(pointer_target(pointer))


def _is_plain_step(line: str) -> bool:
    word = "".join(line.split()[:1])
    return not word or word.startswith("#") or word in REBASE_STEPS


def _state(tree: Tree, kind: Kind, path: str) -> list[Any] | None:
    """The inode of a control, and a text that changes with what it would do. None if it can do nothing."""
    found = tree.lstat(path)
    if not found or stat.S_ISDIR(found.st_mode) or kind == "hooks":
        return None
    try:
        if stat.S_ISLNK(found.st_mode):
            return [found.st_ino, f"link:{tree.read_link(path)}"]
        if found.st_size <= MAX_TEXT_BYTES and kind != "index":
            with tree.open(path) as file:
                data = file.read(MAX_TEXT_BYTES)
            is_hook = kind == "hook"
            return [found.st_ino, f"hook:{found.st_mode}:{digest(data)}" if is_hook else f"text:{os.fsdecode(data)}"]
    except OSError:
        pass
    return [found.st_ino, f"other:{found.st_ino}:{found.st_ctime_ns}"]
