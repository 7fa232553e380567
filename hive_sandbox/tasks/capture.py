"""The user's working tree as a git tree, made without touching their index."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from hive_sandbox.host.files import private_folder, remove_tree
from hive_sandbox.settings.model import Settings
from hive_sandbox.tasks.project import TaskProject
from hive_sandbox.tasks.repository import Git, Repository, joined
from hive_sandbox.text import some
from hive_sandbox.workspace.hiding import remembered_secrets
from hive_sandbox.workspace.paths import within_any
from hive_sandbox.workspace.secrets import is_listed, is_revealed, is_secret


class Capture(NamedTuple):
    tree: str
    git: Git
    """Has an index that matches `tree`."""
    notices: list[str]


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    path = private_folder(parent / f".scratch-{os.urandom(6).hex()}")
    try:
        yield path
    finally:
        remove_tree(path)


def with_copied_index(repository: Repository, copy: Path) -> Git:
    with suppress(FileNotFoundError):
        # git judges the entries by the file's own time, so that is copied too.
        shutil.copy2(repository.path("index"), copy)
    return repository.disarmed.with_env(GIT_INDEX_FILE=copy)


def capture(project: TaskProject, settings: Settings, scratch: Path) -> Capture:
    """Tracked and untracked files as they are now, without ignored files and uncommitted secrets."""
    repository = project.repository
    git = with_copied_index(repository, scratch / "working-index")
    # Unlike `git add`, these never run git in a submodule, which has a config of its own.
    unstaged = _by_path(git.fields("diff-files", "-z", "--name-status", "--ignore-submodules=dirty"))
    untracked = git.fields("ls-files", "-z", "--others", "--exclude-standard")
    staged = _by_path(git.fields("diff-index", "-z", "--cached", "--raw", "HEAD"))

    new = {*untracked, *(path for path, change in staged.items() if change.endswith("A"))}
    hidden_before = set(remembered_secrets(project.folders.project_state(project.path)))

    def is_withheld(path: str) -> bool:
        if path in new and is_secret(path, settings.hide, settings.reveal):
            return True
        # A sandbox that committed its empty view of a secret must not get the real one as an edit.
        was_hidden = bool(hidden_before and within_any(f"{project.path}/{path}", hidden_before))
        return (was_hidden or is_listed(path, settings.hide)) and not is_revealed(path, settings.reveal)

    secrets = sorted(filter(is_withheld, {*unstaged, *untracked, *staged}))
    nested = [path for path in untracked if path.endswith("/")]
    gone = {path for path, status in unstaged.items() if status == "D"}.difference(secrets)
    present = {*unstaged, *untracked}.difference(gone, nested, secrets)
    filtered = repository.unusable_without_filter(sorted(present))
    # A raw change starts `:OLD_MODE NEW_MODE OLD_ID`, and the mode of a new file is 0, which removes it.
    unstage = [f"{' '.join(staged[path][1:].split()[:3:2])}\t{path}" for path in secrets if path in staged]
    for options, lines in (
        (("--index-info",), unstage),
        (("--force-remove", "--stdin"), sorted(gone)),
        (("--add", "--remove", "--replace", "--stdin"), sorted(present.difference(filtered))),
    ):
        if lines:
            git.output("update-index", "-z", *options, stdin=joined(lines))

    left_out = (
        (secrets, "left out as secrets: {}; --reveal PATH brings one in"),
        (nested, "left out as repositories of their own: {}"),
        (filtered, "taken as last staged, since hive does not run their git filter: {}"),
    )
    return Capture(git.text("write-tree"), git, [line.format(some(paths)) for paths, line in left_out if paths])


def _by_path(fields: list[str]) -> dict[str, str]:
    return dict(zip(fields[1::2], fields[::2], strict=True))
