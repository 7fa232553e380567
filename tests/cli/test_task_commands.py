"""What `hive task` refuses, and what it does with stored tasks. None of this needs an engine."""

import json
import shlex
import sys

import pytest

from tests.support.tasks import tasks  # noqa: F401

# ruff: noqa: F811

VERSION_1 = """{"version": 1, "name": "old", "id": "5f2b9c1d0a7e4c38", "project": "/somewhere/project",
"job": {"agent": "codex", "prompt": "Fix it", "command": null, "name": "old", "base": "", "check": "make test",
"attempts": 3, "model": "", "args": [], "flags": [["--egress", "egress.mode", "none"]], "ssh_agent": false,
"allow_root": false}, "base": "aaaa", "start": "bbbb", "created": 1798900000.0, "host_variables": ["TOKEN"],
"given_variables": [], "state": "done", "reason": "", "step": "collect", "instruction": "Fix it", "queue": "/gone",
"ticket": "01", "status": 0, "attempt": 2, "check": "passed", "started": 1798900001.0, "earlier_seconds": 190.5,
"input_tokens": 12000, "output_tokens": 345, "cost": 0.25, "uncollected": false, "result": "cccc",
"published": "cccc", "applied": "", "files_changed": 2, "lines_added": 30, "lines_removed": 4, "leftovers": []}"""


def assert_no_trace(user, tasks):
    assert not tasks.store.names()
    assert user.git("for-each-ref", "refs/hive") == ""


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        *(
            (f"claude --cmd true --name={name}", "is not a task name")
            for name in ("''", "../x", "'a b'", "a.lock", "-x")
        ),
        ("claude --cmd true --base nowhere", "unknown base nowhere"),
        ("claude --cmd true --base=--all", "unknown base --all"),
        ("claude --cmd true --base ''", "the base is empty"),
        ("claude --cmd true --check ''", "the check is empty"),
        ("claude", "either a prompt or a command"),
        ("claude text --cmd true", "either a prompt or a command"),
        ("claude ' '", "the prompt is empty"),
        ("claude " + "x" * 50_000, "longer than 45 kB"),
        ("claude,codx --cmd true", "Did you mean codex?"),
        ("claude --cmd true --attempts 2", "cannot have 2 attempts"),
        ("claude --cmd true --jobs 0", "--jobs: `0` is not a whole number"),
        ("claude --cmd true --egress nine", "Did you mean none?"),
        ("claude --cmd true --env MISSING", "the host has no such variable"),
        ("claude --cmd true --mount ~:/mnt/home", "is your home folder"),
        ("claude text", "hive login claude"),
        ("--file missing.yaml", "cannot read missing.yaml"),
        ("--cmd true", "no agent is named"),
    ],
    ids=lambda value: value[:40],
)
def test_a_bad_start_is_refused_and_leaves_no_trace(user, tasks, line, complaint):
    done = tasks("start", *shlex.split(line), status=None)
    assert done.returncode in (2, 125)
    assert complaint in done.stderr
    assert_no_trace(user, tasks)


def test_names_that_are_taken_are_refused(user, tasks):
    def complaint(name):
        return tasks.start(name, "true", status=None).stderr

    tasks.finished("old", {"a": "1"})
    user.git("branch", "hive/mine/inner")
    assert "already a task named old" in complaint("OLD")
    assert "already the branch hive/mine/inner" in complaint("mine")
    user.git("branch", "-D", "hive/old", "hive/mine/inner")
    user.git("branch", "hive")
    assert "a branch named `hive`" in complaint("new")


def test_a_folder_that_cannot_be_cloned_is_refused(user):
    def complaint():
        return user.hive("task", "start", "claude", "--cmd", "true", status=125).stderr

    assert "is not in a git repository" in complaint()
    user.git("init", "-q", user.home)
    assert "is your home folder" in complaint()
    user.git("init", "-q")
    assert "no commit yet" in complaint()
    (user.project / ".git").rename(user.root / "private.git")
    user.write(".git", f"gitdir: {user.root}/private.git\n")
    assert "does not name this folder as its worktree" in complaint()


def test_a_disk_that_fills_up_in_the_middle_of_a_start_gets_a_clear_error_and_queues_nothing(user, tasks):
    program = """if True:
        import os
        from hive_sandbox.cli.main import main

        room = iter([os.fsync, lambda _: os.write(os.open("/dev/full", os.O_WRONLY), b"x")])
        os.fsync = lambda descriptor: next(room)(descriptor)
        main()"""
    done = user.call([sys.executable, "-c", program, "task", "start", "claude,codex", "--cmd", "true"], status=125)
    assert "No space left on device\n      Free some disk space" in done.stderr
    assert_no_trace(user, tasks)


def test_a_version_1_record_is_read_and_a_damaged_or_newer_one_hides_no_other(user, tasks):
    records = {"old": VERSION_1, "damaged": "{", "newer": '{"version": 2}'}
    records["dead"] = json.dumps(json.loads(VERSION_1) | {"name": "dead", "state": "running"})
    for name, text in records.items():
        user.write(tasks.store.folder(name).record, text)
    listed = tasks("list")
    assert "old codex done 3 min passed (2 attempts) +30 -4 12,345 $0.25" in " ".join(listed.stdout.split())
    assert "is damaged" in listed.stderr
    assert "newer hive" in listed.stderr
    assert tasks.listed()["dead"]["state"] == "interrupted"
    assert tasks.store.get("old").job.flags == (("--egress", "egress.mode", "none"),)


def test_an_unknown_task_is_named_with_the_nearest(tasks):
    tasks.finished("login", {"a": "1"})
    for action in ("logs", "diff", "wait", "stop", "continue", "apply", "rm"):
        assert "Did you mean login?" in tasks(action, "logn", status=1).stderr
    assert "no task ../tasks/login" in tasks("rm", "../tasks/login", status=1).stderr
    assert "nothing to pick up" in tasks("continue", "login", status=2).stderr


def test_rm_drops_only_work_that_is_safe_elsewhere(user, tasks):
    for name in ("unapplied", "squashed", "merged", "extended"):
        tasks.finished(name, {name: "1"})
    tasks.finished("idle")
    tasks("apply", "squashed", "--squash")
    user.git("merge", "-q", "hive/merged")
    user.git("branch", "-f", "hive/extended", user.git("commit-tree", "-p", "hive/extended", "-m", "x", "HEAD^{tree}"))

    done = tasks("rm", *tasks.listed(), status=1)
    assert "task unapplied has work that is not applied" in done.stderr
    assert "kept the branch hive/extended" in done.stderr
    assert user.git("branch", "--format=%(refname:short)").split() == ["hive/extended", "hive/unapplied", "main"]
    tasks("rm", "--force", "unapplied")
    assert_no_trace(user, tasks)
