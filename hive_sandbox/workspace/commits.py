"""What happened to branches and commits between two snapshots."""

import os
import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from hive_sandbox.errors import HiveError
from hive_sandbox.host.files import private_folder, write_atomically
from hive_sandbox.workspace.host_git import HostGit
from hive_sandbox.workspace.paths import is_within, name_of, parent, within_any
from hive_sandbox.workspace.snapshot import Snapshot

OBJECT_ID = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")


def is_needed_for_report(path: str) -> bool:
    """What a run with no snapshot still keeps in memory, for its report."""
    return name_of(path) in ("HEAD", "packed-refs", "index", "package.json") or ("/refs/" in path and ".git/" in path)


def read_refs(snapshot: Snapshot, git_folder: str) -> dict[str, str]:
    """Every ref and HEAD, with its object id or the ref that it names."""

    def text(path: str) -> str:
        entry = snapshot.entry(path)
        return os.fsdecode(snapshot.read(entry)).strip() if entry and entry.size < 1 << 27 else ""

    packed = (line.partition(" ") for line in text(f"{git_folder}/packed-refs").split("\n"))
    refs = {name: value for value, _, name in packed if name.startswith("refs/")}
    paths = [f"{git_folder}/HEAD"]
    for folder in snapshot.folders:
        if is_within(folder, f"{git_folder}/refs"):
            paths += [f"{folder}/{name}" for name in snapshot.files(folder)]
        elif parent(folder) == f"{git_folder}/worktrees":
            paths.append(f"{folder}/HEAD")
    refs |= {path[len(git_folder) + 1 :]: text(path)[:300] for path in paths}
    # A repository in the reftable format has dummies in these files.
    return {n: v for n, v in refs.items() if OBJECT_ID.fullmatch(v) or (v.startswith("ref: ") and ".invalid" not in v)}


def moved_refs(old: dict[str, str], new: dict[str, str], git_folder: str, foreign: Collection[str]) -> list[str]:
    names = (name for name in old.keys() | new.keys() if old.get(name) != new.get(name))
    return sorted(name for name in names if not within_any(f"{git_folder}/{name}", foreign))


def count_commits(
    git: HostGit, scratch: Path, git_folder: str, refs: dict[str, str], moved: list[str], other: dict[str, str]
) -> int:
    """How many commits the moved branches of `refs` have that nothing in `other` leads to."""
    ours = (refs.get(name, "") for name in moved if name.startswith("refs/heads/") or name.endswith("HEAD"))
    tips = set(filter(OBJECT_ID.fullmatch, ours)) - set(other.values())
    if not tips:
        return 0
    revisions = [*tips, *(f"^{value}" for value in set(other.values()) if OBJECT_ID.fullmatch(value))]
    # An empty repository of hive's own looks at the objects, so nothing else of the workspace's is read.
    with suppress(HiveError, OSError):
        env = {
            "GIT_DIR": str(_empty_repository(scratch, "sha1" if len(revisions[0]) == 40 else "sha256")),
            "GIT_OBJECT_DIRECTORY": f"{git_folder}/objects",
            "GIT_SHALLOW_FILE": f"{git_folder}/shallow",
        }
        stdin = "".join(f"{revision}\n" for revision in revisions)
        return int(git.run("rev-list", "--count", "--ignore-missing", "--stdin", stdin=stdin, env=env) or 0)
    return 0


def _empty_repository(scratch: Path, object_format: str) -> Path:
    folder = scratch / f"empty-{object_format}.git"
    if not (folder / "HEAD").exists():
        private_folder(folder / "refs")
        config = "[core]\nrepositoryFormatVersion = 1\nbare = true\ncommitGraph = false\n"
        write_atomically(folder / "config", f"{config}[extensions]\nobjectFormat = {object_format}\n".encode())
        write_atomically(folder / "HEAD", b"ref: refs/heads/main\n")
    return folder
