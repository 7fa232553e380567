"""A project's `.hive.yaml`: it may tighten anything, and widens only once it is trusted."""

from pathlib import Path

from hive_sandbox.settings.load import Choice, choose, yaml_entries
from hive_sandbox.settings.model import Settings
from hive_sandbox.settings.options import option_table

PROJECT_FILE = ".hive.yaml"


def project_choices(data: bytes, user_home: Path) -> list[Choice]:
    choices = []
    for option, node in yaml_entries(data, PROJECT_FILE, option_table(user_home)):
        if not option.project:
            raise node.error(f"a project cannot set {option.key}", "Move it to your own config: `hive config path`.")
        choices.append(choose(option, node))
        if option.key == "mounts" and any(mount.allow_dangerous for mount in choices[-1].value):
            raise node.error("a project cannot set allowDangerousHostPath", "Move the mount to your own config.")
    return choices


def widens(choice: Choice, settings: Settings) -> bool:
    assert choice.option.project
    return not choice.option.project(choice.value, getattr(settings, choice.option.field))
