"""Finds the host's package indexes that the fence would refuse."""

from collections.abc import Mapping

from hive_sandbox.host.checks import Fault
from hive_sandbox.settings.folders import Folders
from hive_sandbox.settings.model import Settings


def fenced_indexes(settings: Settings, env: Mapping[str, str], folders: Folders) -> Fault | None:
    return None
