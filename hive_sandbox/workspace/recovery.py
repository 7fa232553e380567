"""Finishes the runs whose launcher died."""

from hive_sandbox.settings.folders import Folders
from hive_sandbox.text import Notify


def recover(folders: Folders, notify: Notify | None) -> None:
    """With no `notify`, what there is to tell waits for the next call that has one."""
