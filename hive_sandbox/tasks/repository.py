"""git in the user's repository, with nothing switched on that a sandbox could have planted there."""

import os
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import IO

from hive_sandbox.errors import HiveError
from hive_sandbox.host import process
from hive_sandbox.plan.additions import git_config_variables

KEPT_VARIABLES = (
    "GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL", "GIT_CONFIG_GLOBAL",
    "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM", "GIT_EXEC_PATH", "GIT_CEILING_DIRECTORIES",
)  # fmt: skip
"""The others could point git at another repository or index, as they do inside a hook."""
FIXED_VARIABLES = {"LC_ALL": "C", "GIT_ALLOW_PROTOCOL": "none", "GIT_NO_REPLACE_OBJECTS": "1"}
OVERRIDES = {
    "core.hooksPath": os.devnull,
    "core.fsmonitor": "false",
    "core.splitIndex": "false",
    "core.safecrlf": "false",
    "core.fsync": "committed,reference",
    "core.fsyncMethod": "batch",
    "safe.bareRepository": "explicit",
    "submodule.recurse": "false",
}
PLAIN_MERGE = "git merge-file %A %O %B"
DISK_FULL = ("No space left on device", "Disk quota exceeded", "Out of diskspace")


class Git:
    """Runs git in one folder."""

    def __init__(self, folder: Path, env: Mapping[str, str]) -> None:
        self.folder, self.env = folder, env

    def with_env(self, **variables: str | Path) -> "Git":
        return Git(self.folder, {**self.env, **{name: str(value) for name, value in variables.items()}})

    def attempt(self, *args: str, stdin: bytes | IO[bytes] = b"") -> process.Finished:
        data, feed = (stdin, process.PIPE) if isinstance(stdin, bytes) else (None, stdin)
        # Detached, git finishes its step and leaves no lock file behind, whatever kills hive.
        with process.start(
            ["git", *args],
            env=self.env,
            cwd=self.folder,
            stdin=feed,
            stdout=process.PIPE,
            stderr=process.PIPE,
            detached=True,
        ) as child:
            stdout, stderr = child.communicate(data)
        return process.Finished(child.returncode, stdout, stderr)

    def output(self, *args: str, stdin: bytes | IO[bytes] = b"") -> bytes:
        done = self.attempt(*args, stdin=stdin)
        if not done.ok:
            raise git_failure(args[0], done.complaint)
        return done.stdout

    def text(self, *args: str, stdin: bytes | IO[bytes] = b"") -> str:
        return os.fsdecode(self.output(*args, stdin=stdin)).removesuffix("\n")

    def fields(self, *args: str, stdin: bytes = b"") -> list[str]:
        """The output of a command that was given `-z`."""
        return os.fsdecode(self.output(*args, stdin=stdin)).split("\0")[:-1]


class Repository(Git):
    """`folder` is the top of the working tree."""

    @classmethod
    def find(cls, folder: Path, host_env: Mapping[str, str]) -> "Repository":
        env = {name: value for name, value in host_env.items() if not name.startswith("GIT_") or name in KEPT_VARIABLES}
        git = Git(folder, env | FIXED_VARIABLES | git_config_variables(OVERRIDES))
        found = git.attempt("rev-parse", "--show-toplevel")
        if not found.ok and "not a git repository" not in found.complaint:
            raise git_failure("rev-parse", found.complaint)
        top = Path(os.path.realpath(os.fsdecode(found.stdout).removesuffix("\n")))
        if not (found.ok and folder.is_relative_to(top)):
            hint = "A task's result is a branch. Run `git init` and commit, or use `hive run`."
            raise HiveError(f"{folder} is not in a git repository", hint)
        return cls(top, git.env)

    @cached_property
    def config(self) -> list[tuple[str, str, str]]:
        """(scope, key, value)"""
        fields = self.fields("config", "--list", "--null", "--show-scope")
        entries = zip(fields[::2], (entry.partition("\n") for entry in fields[1::2]), strict=True)
        return [(scope, key, value) for scope, (key, _, value) in entries]

    @cached_property
    def disarmed(self) -> Git:
        """For commands that read or write files. The filters and merge drivers that the repository's own config
        names may be scripts in the working tree, so only those from the user's config run."""
        overrides = dict(OVERRIDES)
        for key in self._own_keys("filter."):
            driver = key.rpartition(".")[0]
            overrides |= {f"{driver}.{name}": "" for name in ("clean", "smudge", "process")}
            overrides[f"{driver}.required"] = "false"
        overrides |= {key: PLAIN_MERGE for key in self._own_keys("merge.") if key.endswith(".driver")}
        overrides |= {key: value for scope, key, value in self.config if scope in ("system", "global")
                      and key in overrides and key not in OVERRIDES}  # fmt: skip
        return self.with_env(**git_config_variables(overrides))

    def unusable_without_filter(self, paths: list[str]) -> list[str]:
        """The paths whose filter is switched off and marked as required, as one that encrypts is."""
        required = {key for _, key, value in self.config if key.endswith(".required") and value != "false"}
        users = {key for scope, key, _ in self.config if scope in ("system", "global")}
        drivers = {key[7:].rpartition(".")[0] for key in self._own_keys("filter.") if key in required - users}
        if not (drivers and paths):
            return []
        found = self.fields("check-attr", "-z", "--stdin", "filter", stdin=joined(paths))
        return [path for path, driver in zip(found[::3], found[2::3], strict=True) if driver in drivers]

    def _own_keys(self, section: str) -> list[str]:
        return [key for scope, key, _ in self.config if scope in ("local", "worktree") and key.startswith(section)]

    def path(self, name: str) -> Path:
        """Where git keeps `name`, such as `index` or `objects`."""
        return self.folder / self.text("rev-parse", "--git-path", name)

    def commit_of(self, revision: str) -> str:
        """The commit that a revision names, or ""."""
        return self.attempt("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}").text

    def tree_of(self, commit: str) -> str:
        return self.text("rev-parse", f"{commit}^{{tree}}")

    def contains(self, commit: str, ancestor: str) -> bool:
        return commit == ancestor or self.attempt("merge-base", "--is-ancestor", ancestor, commit).ok

    def is_checked_out(self, branch: str) -> bool:
        return bool(self.text("for-each-ref", "--format=%(worktreepath)", f"refs/heads/{branch}"))

    def changed_paths(self, old: str, new: str, *options: str) -> list[str]:
        return self.fields("diff-tree", "-r", "-z", "--name-only", *options, old, new)

    def commit(self, tree: str, parents: Iterable[str], message: str, **identity: str) -> str:
        git = self.with_env(**self._missing_identity | identity)
        links = (word for parent in parents for word in ("-p", parent))
        return git.text("commit-tree", "--no-gpg-sign", *links, tree, stdin=message.encode(errors="replace"))

    @cached_property
    def _missing_identity(self) -> dict[str, str]:
        keys = {key for _, key, _ in self.config} | ({"user.email"} if self.env.get("EMAIL") else set())
        return {
            variable: value
            for role in ("author", "committer")
            for part, value in (("name", "hive agent"), ("email", "agent@hive.invalid"))
            if not self.env.get(variable := f"GIT_{role}_{part}".upper())
            and keys.isdisjoint((f"user.{part}", f"{role}.{part}"))
        }

    def update_refs(self, commands: Iterable[str]) -> None:
        self.output("update-ref", "--no-deref", "--stdin", stdin="".join(f"{line}\n" for line in commands).encode())


def joined(paths: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{path}\0" for path in paths))


def is_disk_full(complaint: str) -> bool:
    return any(words in complaint for words in DISK_FULL)


def git_failure(command: str, complaint: str) -> HiveError:
    if is_disk_full(complaint):
        return HiveError(
            "the disk is full", "Free some space (`hive task rm` and `hive prune` may help) and try again."
        )
    return HiveError(f"`git {command}` failed: {complaint[:1000]}", "Check the repository with `git status`.")
