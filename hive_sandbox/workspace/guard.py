"""The workspace's side of one run."""

from collections.abc import Mapping
from pathlib import Path

from hive_sandbox.plan.additions import Additions
from hive_sandbox.plan.mounts import WORKSPACE, Mount
from hive_sandbox.plan.path_policy import PathPolicy
from hive_sandbox.plan.request import Request
from hive_sandbox.settings.folders import Folders
from hive_sandbox.settings.model import Settings
from hive_sandbox.text import Notify
from hive_sandbox.workspace.report import Report


class WorkspaceGuard:
    def __init__(
        self,
        request: Request,
        *,
        settings: Settings,
        folders: Folders,
        env: Mapping[str, str],
        policy: PathPolicy,
        run_folder: Path,
    ) -> None:
        """Only looks. The run's id is the name of `run_folder`, which does not exist yet."""
        self.additions = Additions(
            (Mount("read-only" if settings.read_only else "read-write", request.workspace, WORKSPACE),)
        )

    def arm(self, notify: Notify) -> None:
        """Create what the mounts need, just before `podman run`."""

    def snapshot(self, notify: Notify) -> None:
        """Runs while the container starts, with its command held back."""

    def started(self) -> None:
        """The command is about to be let go."""

    def finish(self, status: int) -> Report | None:
        """Nothing in the container runs any more."""

    def close(self) -> None:
        """Always called last. If `started` was not, the command never ran."""
