"""Starting a task, a task's own overhead beside `git clone`, and listing many."""

import itertools
import os
import time

from benchmarks.harness import compare, fill, git_project, ms, report, settle
from tests.support.tasks import Tasks


def run(user):
    tasks, numbers = Tasks(user), itertools.count()
    git_project(user, 2_000)
    user.git("config", "gc.auto", "0")

    def idle():
        tasks("wait")
        settle(user)
        os.sync()

    def start():
        name = f"t{next(numbers)}"
        user.hive("task", "start", "claude", "--name", name, "--cmd", "echo 1 > result")
        return name

    user.write("README.md", "uncommitted\n")
    rows = [("`task start`, 2,000 files", ms(compare({"start": start}, 7, idle)["start"]), "500 ms")]

    fill(user.project / "more", 48_000)
    user.git("add", "-A")
    user.git("commit", "-qm", "Grow")
    user.write("README.md", "uncommitted again\n")
    # As in any checkout that is in use, the index is newer than the files.
    time.sleep(1)
    user.git("status")
    contestants = {
        "task": lambda: tasks("wait", start()),
        "clone": lambda: user.git("clone", "-q", ".", user.root / f"clone{next(numbers)}"),
    }
    for kind in ("loose", "packed"):
        if kind == "packed":
            user.git("gc", "-q")
        times = compare(contestants, 2, idle)
        ratio = f"{times['task'] / times['clone']:.2f} times `git clone` ({ms(times['clone'])})"
        rows.append(
            (f"a whole task, start to branch, 50,000 files, {kind}", f"{ms(times['task'])}: {ratio}", "2 times")
        )

    finished = tasks.store.all()
    for name in (f"copy{number}" for number in range(1_000 - len(finished))):
        tasks.store.folder(name).save(finished[0]._replace(name=name))
    times = compare({"list": lambda: tasks("list"), "list --json": lambda: tasks("list", "--json")}, 7)
    rows += [(f"`task {form}`, 1,000 finished tasks", ms(taken), "300 ms") for form, taken in times.items()]
    report("Background tasks", ("What", "Median", "Target"), rows)
