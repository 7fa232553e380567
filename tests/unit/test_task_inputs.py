"""Task names and `tasks.yaml`."""

import re
from pathlib import Path

import pytest

from hive_sandbox.cli.main import verb_parser
from hive_sandbox.errors import HiveError
from hive_sandbox.tasks.job_file import read_jobs
from hive_sandbox.tasks.jobs import name_jobs
from hive_sandbox.tasks.model import Job


@pytest.mark.parametrize(
    ("jobs", "names"),
    [
        ([Job("claude", "Fix the flaky login test, please")], ["fix-the-flaky-login"]),
        ([Job("claude", "Old")] * 2, ["old-2", "old-3"]),
        ([Job("claude", "修正"), Job("claude", "x", name="task")], ["task-2", "task"]),
        ([Job("claude, codex,claude", "x", name="a")], ["a-claude", "a-codex", "a-claude-2"]),
    ],
)
def test_names(jobs, names):
    assert [job.name for job in name_jobs(jobs, ["OLD"], [])] == names


def test_an_entry_beats_the_command_line_which_beats_the_defaults():
    text = """
        version: 1
        defaults: {agent: [claude, codex], check: make, attempts: 5, model: big, base: v1}
        tasks:
          - {prompt: one, name: a}
          - {cmd: two, agent: gemini, base: v3}
    """
    assert read_jobs(text.encode(), "tasks.yaml", Job("", base="v2", ssh_agent=True)) == [
        Job("claude,codex", "one", None, "a", "v2", "make", 5, "big", ssh_agent=True),
        Job("gemini", None, "two", "", "v3", "make", 1, ssh_agent=True),
    ]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("", "`tasks` is missing"),
        ("[]", "there are no tasks"),
        ("version: 2\ntasks: []", "format version 1"),
        ("- agent: claude\n  promt: x", r"tasks.yaml:2: unknown key promt\nDid you mean prompt\?"),
        ("- prompt: x", "has no agent"),
        ("- agent: claude", "Give it `prompt` or `cmd`"),
        ("- {agent: claude, cmd: x, name: a/b}", "tasks.yaml:1: `a/b` is not a task name"),
        ("- {agent: claude, cmd: x, mounts: [~/notes]}", "unknown key mounts"),
        ("- {agent: claude, cmd: x, env: [TOKEN]}", "unknown key env"),
        ("- [", "broken YAML"),
    ],
)
def test_a_bad_file_is_refused(text, complaint):
    with pytest.raises(HiveError, match=complaint):
        read_jobs(text.encode(), "tasks.yaml", Job(""))


def test_the_manual_has_every_flag_and_a_valid_example():
    manual = (Path(__file__).parents[2] / "docs/tasks.md").read_text()
    actions = verb_parser("task")._subparsers._group_actions[0].choices.values()
    flags = {flag for action in actions for flag in action._option_string_actions} - {"-h", "--help"}
    assert flags - set(re.findall(r"--?[a-z-]+", manual)) == set()
    example = re.search(r"```yaml\n(.*?)```", manual, re.DOTALL)[1]
    assert [job.attempts for job in read_jobs(example.encode(), "tasks.yaml", Job(""))] == [5, 3, 1]
