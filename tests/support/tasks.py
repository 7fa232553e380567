"""Starts tasks, looks at them, and makes finished ones for tests that have no engine."""

import json
import os
import signal
from contextlib import suppress
from pathlib import Path

import pytest

from hive_sandbox.tasks.model import Job, Task
from hive_sandbox.tasks.store import TaskStore
from tests.support.user import eventually

OFFLINE = ("--egress", "none")
UNTIL_RELEASED = "while [ ! -e .git/release ]; do sleep 0.05; done"


class Tasks:
    def __init__(self, user):
        self.user = user
        self.store = TaskStore.of(user.project, user.folders)

    def __call__(self, *args, **options):
        return self.user.hive("task", *args, **options)

    def start(self, name, command, *flags, **options):
        return self("start", "claude", "--name", name, "--cmd", command, *OFFLINE, *flags, **options)

    def run(self, name, command, *flags, state="done", **options):
        self.start(name, command, *flags, **options)
        return self.wait(name, state)

    def wait(self, name, state="done"):
        (task,) = json.loads(self("wait", name, "--json", status=None).stdout)["tasks"]
        assert task["state"] == state, f"{task}\n{self('logs', name).stdout}"
        return task

    def listed(self):
        return {task["name"]: task for task in json.loads(self("list", "--json").stdout)["tasks"]}

    def clone(self, name):
        return self.store.folder(name).clone

    def wait_for_file(self, name, path):
        eventually((self.clone(name) / path).exists, 60)

    def release(self, name):
        """Let a command go on that waits with `UNTIL_RELEASED`."""
        self.wait_for_file(name, ".git")
        (self.clone(name) / ".git/release").touch()

    def show(self, name, path):
        return self.user.git("show", f"hive/{name}:{path}")

    def files(self, name):
        return set(self.user.git("ls-tree", "-rz", "--name-only", f"hive/{name}").split("\0")[:-1])

    def processes(self, module):
        """The ids of the supervisors, or of the queue, that this test's user has started."""
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                words = os.fsdecode((process / "cmdline").read_bytes())
                is_ours = f"{self.store.path}/" in words or f"{self.user.folders.runtime}/tasks" in words
                if is_ours and f"hive_sandbox.tasks.{module} import" in words:
                    found.append(int(process.name))
        return found

    def kill(self, ids):
        for process in ids:
            with suppress(ProcessLookupError):
                os.kill(process, signal.SIGKILL)

    def containers(self):
        label = f"label=hive.project={self.user.project}"
        return self.user.podman("ps", "--filter", label, "--format={{.Names}}", status=None).split()

    def checkout(self):
        """Every file of the working tree, the index and HEAD, byte for byte."""
        top = self.user.project
        paths = [path for path in top.rglob("*") if ".git" not in path.relative_to(top).parts and path.is_file()]
        files = {path: path.read_bytes() for path in (*paths, top / ".git/index", top / ".git/HEAD")}
        return files, self.user.git("rev-parse", "HEAD")

    def finished(self, name, *commits, uncommitted=None):
        """A task that made these commits, each a table of paths and contents, where None deletes."""
        git, index = self.user.git, {"GIT_INDEX_FILE": str(self.user.root / "task-index")}

        def commit(parent, files, message):
            git("read-tree", parent, env=index)
            for path, content in files.items():
                blob = git("hash-object", "-w", "--stdin", stdin=content or "")
                git(
                    "update-index",
                    "--index-info",
                    stdin=f"{0 if content is None else 100644} {blob}\t{path}",
                    env=index,
                )
            return git("commit-tree", "-p", parent, "-m", message, git("write-tree", env=index))

        task = self.store.folder(name).read()
        if not task:
            base = git("rev-parse", "HEAD")
            start = commit(base, uncommitted, "Uncommitted") if uncommitted else base
            task = Task(name, name, self.user.project, Job("claude", f"Do {name}"), base, start, 0, state="done")
        result = task.result or task.start
        for files in commits:
            result = commit(result, files, f"Change {', '.join(files)}")
        git("branch", "--force", task.branch, result)
        git("update-ref", task.pin, result)
        return self.store.folder(name).save(task._replace(result=result, published=result, files_changed=len(commits)))


@pytest.fixture
def tasks(user):
    user.make_repository()
    made = Tasks(user)
    yield made
    made.kill(made.processes("queue") + made.processes("supervisor"))
