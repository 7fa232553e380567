"""Keeps the manual in step with the code."""

import argparse
import re
from pathlib import Path

import pytest

from hive_sandbox.agents.table import BUILT_IN
from hive_sandbox.cli.main import VERBS, verb_parser
from hive_sandbox.settings import custom_agents
from hive_sandbox.settings.load import choose, yaml_entries
from hive_sandbox.settings.model import Settings
from hive_sandbox.settings.node import Node
from hive_sandbox.settings.options import option_table

ROOT = Path(__file__).parents[2]
PAGES = {path.stem: path.read_text() for path in (ROOT / "docs").glob("*.md")}
OPTIONS = option_table(Path("/home/u"))
OWN_PAGES = {"history": "workspace", "diff": "workspace", "undo": "workspace", "net": "network", "task": "tasks"}


def words_of(parser):
    for action in parser._actions:
        yield from (flag for flag in action.option_strings if flag.startswith("--") and flag != "--help")
        if isinstance(action, argparse._SubParsersAction):
            for name, inner in action.choices.items():
                yield f"{parser.prog} {name}"
                yield from words_of(inner)


@pytest.mark.parametrize("verb", VERBS)
def test_every_command_and_flag_is_in_the_manual(verb):
    page = PAGES[OWN_PAGES.get(verb, "commands")]
    assert f"`hive {verb}" in PAGES["commands"]
    assert [word for word in words_of(verb_parser(verb)) if not re.search(rf"{word}(?![\w-])", page)] == []


def test_the_manual_names_no_command_or_flag_that_does_not_exist():
    known = {word for verb in VERBS for word in words_of(verb_parser(verb))} | {"--help", "--version"}
    assert set(re.findall(r"--[a-z][a-z-]+", PAGES["commands"])) <= known
    assert {verb for page in PAGES.values() for verb in re.findall(r"`hive ([a-z]+)", page)} <= set(VERBS)


def test_the_settings_table():
    rows = re.findall(r"(?m)^\| `([\w.]+)` \|(.*?)\|(.*?)\| (yes|no|only) \|", PAGES["configuration"])
    assert [row[0] for row in rows] == list(OPTIONS)
    for key, variables, default, project in rows:
        option = OPTIONS[key]
        assert tuple(re.findall(r"\w+", variables)) == option.variables
        assert project == ("only" if option.project_only else "yes" if option.project else "no")
        if option.field not in ("config_paths", "agents"):
            stated = option.read(Node(default.strip(" `"), key)) if default.strip() else None
            assert (stated or None) == (getattr(Settings(), option.field) or None), key


def test_the_agents_page():
    rows = [(*agent.projected, *agent.secret_variables, *agent.autonomy) for agent in BUILT_IN.values()]
    assert [word for row in (*rows, custom_agents.KEYS) for word in row if f"`{word}`" not in PAGES["agents"]] == []


@pytest.mark.parametrize("page", ["configuration", "images", "agents"])
def test_config_examples_load(page):
    for example in re.findall(r"```yaml\n(.*?)```", PAGES[page], re.DOTALL):
        assert [choose(*entry) for entry in yaml_entries(example.encode(), page, OPTIONS)]


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    for path in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")):
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", path.read_text()):
            assert (path.parent / target).exists(), (path, target)
    assert [name for name in PAGES if f"docs/{name}.md" not in (ROOT / "README.md").read_text()] == []
