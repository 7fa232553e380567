"""Many tasks at once, and tasks that are killed."""

import json
import random
import time

from tests.support.tasks import OFFLINE, UNTIL_RELEASED, tasks  # noqa: F401
from tests.support.user import eventually

# ruff: noqa: F811


def test_forty_tasks_at_concurrency_eight_each_end_with_their_branch(user, tasks):
    user.write("README.md", "uncommitted\n")
    user.write("staged", "staged\n")
    user.git("add", "staged")
    user.write("~/.hive/config.yaml", "tasks:\n  concurrency: 8\n")
    commit = "; git add .; git commit -qm mine"
    entries = [{"name": f"t{n}", "cmd": f"echo {n} > result-{n}" + commit * (n % 2)} for n in range(40)]
    user.write("tasks.yaml", json.dumps({"defaults": {"agent": "claude"}, "tasks": entries}))
    before = tasks.checkout()

    tasks("start", "--file", "tasks.yaml", *OFFLINE)
    done = json.loads(tasks("wait", "--json").stdout)["tasks"]

    assert tasks.checkout() == before
    for n in range(40):
        assert tasks.files(f"t{n}") == {"README.md", "staged", "tasks.yaml", f"result-{n}"}
        assert tasks.show(f"t{n}", f"result-{n}") == str(n)
    starts = [task["started"] for task in done]
    assert starts == sorted(starts)
    assert max(sum(task["started"] <= at < task["started"] + task["seconds"] for task in done) for at in starts) == 8


def test_a_killed_supervisor_container_or_queue_shows_as_interrupted_and_continue_picks_up(user, tasks):
    tasks.start("first", f"echo x >> a; {UNTIL_RELEASED}")
    tasks.start("waiting", "echo 1 > b", "--jobs", 1)
    tasks.wait_for_file("first", "a")
    tasks.kill(tasks.processes("queue") + tasks.processes("supervisor"))
    eventually(lambda: [task["state"] for task in tasks.listed().values()] == ["interrupted"] * 2)
    assert "not applied" in tasks("rm", "first", status=1).stderr
    assert tasks.show("first", "a") == "x"

    tasks("continue", "first")
    eventually(lambda: (tasks.clone("first") / "a").read_text() == "x\nx\n", 60)
    user.podman("kill", *tasks.containers(), status=None)
    tasks.wait("first", "interrupted")
    assert tasks.show("first", "a") == "x\nx"

    tasks.release("first")
    tasks("continue", "--all")
    tasks("wait")
    assert (tasks.show("first", "a"), tasks.show("waiting", "b")) == ("x\nx\nx", "1")


def test_an_interrupted_agent_is_told_to_go_on_in_its_conversation(tasks, api):
    api.script = lambda text: "touch b" if "ended early" in text else "MARK_job" in text and "touch a; sleep 100"
    tasks("start", "codex", "MARK_job", "--name", "cut", *api.flags, env=api.env("codex"))
    tasks.wait_for_file("cut", "a")
    tasks.kill(tasks.processes("supervisor"))
    tasks.wait("cut", "interrupted")
    tasks("continue", "cut", env=api.env("codex"))
    tasks.wait("cut")
    assert tasks.files("cut") == {"README.md", "a", "b"}
    assert "sleep 100" in api.requests[-1].body


def test_kills_at_random_points_lose_no_work_and_leave_nothing_running(user, tasks):
    rng = random.Random(6)
    command = "mktemp piece.XXXXXX; git add .; sleep 0.2; mktemp piece.XXXXXX; touch finished"
    entries = [{"name": f"t{n}", "cmd": command, "check": "test -e finished"} for n in range(6)]
    tasks("start", "claude", "--file", "-", "--jobs", 3, *OFFLINE, stdin=json.dumps(entries))
    written = set()
    for _ in range(12):
        time.sleep(rng.uniform(0, 0.7))
        if rng.random() < 0.6:
            tasks.kill(rng.sample(supervisors := tasks.processes("supervisor"), min(len(supervisors), 2)))
        elif containers := tasks.containers():
            user.podman("kill", rng.choice(containers), status=None)
        written |= {(path.parts[-3], path.name) for path in tasks.store.path.glob("*/clone/piece.*")}
        tasks("continue", "--all", "--jobs", 3)
    tasks.kill(tasks.processes("queue"))
    eventually(lambda: not tasks.kill(left := tasks.processes("supervisor")) and not left)
    eventually(lambda: {task["state"] for task in tasks.listed().values()} <= {"done", "interrupted"})

    tasks("continue", "--all")
    tasks("wait")
    assert written
    for name in tasks.listed():
        assert tasks.files(name) >= {"finished", *(piece for task, piece in written if task == name)}
    eventually(lambda: not tasks.containers())
    user.git("fsck", "--strict")


def test_a_full_disk_interrupts_a_task_and_continue_picks_it_up(tasks):
    tasks.run("t", "echo 1 > a")
    log = tasks.store.folder("t").log
    log.unlink()
    log.symlink_to("/dev/full")
    tasks("continue", "t", "echo 2 > b")
    assert "No space left on device. Free some disk space" in tasks("wait", status=1).stderr
    log.unlink()
    tasks("continue", "--all")
    tasks.wait("t")
    assert tasks.files("t") == {"README.md", "a", "b"}
