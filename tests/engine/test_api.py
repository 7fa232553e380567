"""The Python API, each test in a program of its own, as a user would run it."""

import re
import sys
import textwrap
from pathlib import Path

from tests.support.tasks import tasks  # noqa: F401

# ruff: noqa: F811

MANUAL = Path(__file__).parents[2] / "docs/python-api.md"
OPENING = "from hive_sandbox.api import *\nimport pytest\nproject = Project()\n"


def runs_silently(user, program, env=None):
    done = user.call([sys.executable, "-X", "dev", "-c", program], env=env)
    assert (done.stdout, done.stderr) == ("", "")


def test_the_examples_in_the_manual_work_and_print_nothing(user, tasks, api):
    user.write("~/.hive/config.yaml", f"egress:\n  mode: none\nhostPorts: [{api.port}]\n")
    examples = re.findall(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    runs_silently(user, "\n".join((*examples, "assert review.startswith('DONE')")), api.env("claude"))
    assert (user.project / "left.txt").read_text() == "left\n"


def test_failures_limits_and_callbacks(user):
    program = """
        offline = Options(egress="none", env={"WORD": "given"}, timeout=1)
        result = project.run("claude", command="echo $WORD >&2; exit 3", options=offline)
        assert (result.status, result.stderr, result.changes) == (3, b"given\\n", Changes())
        assert project.run("claude", command="sleep 60", options=offline).status == 124
        with pytest.raises(ZeroDivisionError):
            project.run("claude", command="echo x; sleep 600", on_stdout=lambda data: 1 / 0)
        with pytest.raises(HiveError, match="not an egress mode"):
            project.run("claude", command="true", options=Options(egress="off"))
        assert "given" not in repr(offline)
    """
    runs_silently(user, OPENING + textwrap.dedent(program))


def test_tasks_from_several_threads(user, tasks):
    program = """
        from concurrent.futures import ThreadPoolExecutor

        def whole_task(number):
            options = Options(egress="none", env={"NUMBER": str(number)})
            (task,) = project.wait(project.start("claude", command="touch $NUMBER", options=options))
            project.wait(project.resume(task, "echo more | tee $NUMBER", env=options.env))
            assert "more\\n" in project.log(task)
            return project.apply(task).files

        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(whole_task, range(4))) == [("0",), ("1",), ("2",), ("3",)]
        assert len({task.name for task in project.tasks()}) == 4
    """
    runs_silently(user, OPENING + textwrap.dedent(program))
    assert user.git("ls-files").split() == ["0", "1", "2", "3", "README.md"]
    assert user.git("status", "--short") == ""


def test_no_program_runs_from_the_project(user):
    user.write("bin/podman", f"#!/bin/sh\n: >{user.root}/ran\n", 0o755)
    program = "assert project.run('claude', command='true').ok"
    runs_silently(user, OPENING + program, {"PATH": f"{user.project}/bin:{user.env['PATH']}"})
    assert not (user.root / "ran").exists()
